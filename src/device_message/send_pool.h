/* A send pool is device memory into which a rank packs its messages, so that a peer on the same host can copy them from
 * GPU to GPU. The message that the peer receives holds only a reference to a slot of the pool.
 *
 * Declaring a message has no handshake, so the two ends agree through shared host memory as they go. The sender lists
 * the pool's allocations there. A receiver maps them when it finishes a receive into device memory, and notes there how
 * many it has mapped. Messages are staged until then, and for good if mapping fails. Each slot has a busy flag there
 * too, which the receiver clears once it has copied the message. */
#ifndef LC_DEVICE_SEND_POOL_H
#define LC_DEVICE_SEND_POOL_H

#include "device/gpu.h"

typedef struct lc_send_pool lc_send_pool_t;

/* For a rank that has a GPU and shares memory with its host. Returns NULL if there is no memory. */
lc_send_pool_t *lc_send_pool_create(comm_t *root);

/* Waits for receivers that have yet to fetch a message. NULL does nothing. */
void lc_send_pool_destroy(lc_send_pool_t *pool);

/* Returns a reference to a slot that `peer` can read, or 0 if there is none now. All ranks here are global ranks. */
uint64_t lc_send_pool_take(lc_send_pool_t *pool, int peer, size_t bytes);

/* Maps the allocations that `peer` has added to its pool since the last call. */
void lc_send_pool_map(lc_send_pool_t *pool, int peer);

/* `owner` is the rank that sent the reference, or this rank for one that it has just taken. */
char *lc_send_pool_address(const lc_send_pool_t *pool, int owner, uint64_t reference);
void lc_send_pool_release(const lc_send_pool_t *pool, int owner, uint64_t reference);

/* Returns a rank that has yet to copy a message out of this pool, or COMM_NO_RANK. The pool may be NULL. */
int lc_send_pool_pending_receiver(const lc_send_pool_t *pool);

/* Returns the route that the next message from `sender` to `receiver` takes, if both ends are in device memory. */
comm_route_t lc_send_pool_route(const comm_t *root, int sender, int receiver);

#endif
