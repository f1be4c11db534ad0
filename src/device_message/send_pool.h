/* Device memory into which a rank packs its messages, so that a peer on the same host can copy them from GPU to GPU.
 *
 * Declaring a message has no handshake, so the two ends come to terms through shared memory as they go. The sender
 * lists its allocations there. A receiver maps them when it finishes a receive into device memory, and notes how many
 * it has. Messages are staged until then, and for good if mapping fails. A slot is the sender's again once the receiver
 * has cleared its mark. */
#ifndef LC_DEVICE_SEND_POOL_H
#define LC_DEVICE_SEND_POOL_H

#include "device/gpu.h"

typedef struct lc_send_pool lc_send_pool_t;

/* The rank has a GPU, and shares memory with its host. NULL if out of memory. */
lc_send_pool_t *lc_send_pool_create(comm_t *root);

/* Waits for receivers that have yet to fetch a message. NULL does nothing. */
void lc_send_pool_destroy(lc_send_pool_t *pool);

/* Peers are global ranks below. Returns a reference to a slot that `peer` can read, or 0 if there is none now. */
uint64_t lc_send_pool_take(lc_send_pool_t *pool, int peer, size_t bytes);

/* Maps what `peer` has listed since the last call. */
void lc_send_pool_map(lc_send_pool_t *pool, int peer);

/* `owner` is the rank that sent the reference, or this rank for one that it has just taken. */
char *lc_send_pool_address(const lc_send_pool_t *pool, int owner, uint64_t reference);
void lc_send_pool_release(const lc_send_pool_t *pool, int owner, uint64_t reference);

/* Returns a rank that has yet to copy a message out of this pool, or COMM_NO_RANK. The pool may be NULL. */
int lc_send_pool_pending_receiver(const lc_send_pool_t *pool);

/* The route that messages from `sender` to `receiver` now take, if both are in device memory. */
comm_route_t lc_send_pool_route(const comm_t *root, int sender, int receiver);

#endif
