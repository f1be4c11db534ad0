/* A send pool is device memory into which a rank packs its messages, so that a peer on the same host can copy them from
 * GPU to GPU. The message that the peer receives holds only a reference to a slot of the pool.
 *
 * Declaring a message doesn't involve the peer, so the two ranks coordinate as they go, through a record in shared host
 * memory. The sender lists the pool's allocations in the record. A receiver maps them when it finishes a receive into
 * device memory, and writes into the record how many it has mapped. Messages to it are staged until then, and for good
 * if mapping fails. The record also has a busy flag for each slot, which the receiver clears once it has copied the
 * message out.
 *
 * All ranks in this file are global ranks. */
#ifndef LC_DEVICE_SEND_POOL_H
#define LC_DEVICE_SEND_POOL_H

#include "device/gpu.h"

typedef struct lc_send_pool lc_send_pool_t;

/* Makes an empty pool. The rank must have a GPU, and its host must have shared memory. Returns NULL if out of
 * memory. */
lc_send_pool_t *lc_send_pool_create(comm_t *root);

/* Frees the pool, after waiting for receivers that have yet to copy a message out of it. Does nothing for NULL. */
void lc_send_pool_destroy(lc_send_pool_t *pool);

/* Reserves a slot for a message of `bytes` bytes to `peer`, and returns its reference. Returns 0 if there is no free
 * slot that `peer` has mapped. */
uint64_t lc_send_pool_take(lc_send_pool_t *pool, int peer, size_t bytes);

/* Maps the allocations that `peer` has added to its pool since the last call. */
void lc_send_pool_map(lc_send_pool_t *pool, int peer);

/* The first function returns the address at which this rank sees a slot, and the second marks the slot as free. `owner`
 * is the rank whose pool has the slot: the sender of a received reference, or this rank for a slot that it took
 * itself. */
char *lc_send_pool_address(const lc_send_pool_t *pool, int owner, uint64_t reference);
void lc_send_pool_release(const lc_send_pool_t *pool, int owner, uint64_t reference);

/* Returns a rank that has yet to copy a message out of this pool, or COMM_NO_RANK. The pool may be NULL. */
int lc_send_pool_pending_receiver(const lc_send_pool_t *pool);

/* Returns the route that the next message from `sender` to `receiver` takes, if both ends are in device memory. */
comm_route_t lc_send_pool_route(const comm_t *root, int sender, int receiver);

#endif
