/* Exchanges whose every word tells who sent it, and when. */
#ifndef STAMPS_H
#define STAMPS_H

#include "traffic.h"

/* A ring of all ranks, and a plan along it whose faces are one site of `bytes`. */
typedef struct {
    comm_t *comm;
    comm_grid_t *grid;
    comm_halo_t *halo;
    size_t words;
    uint64_t *field, *received;
} ring_t;

ring_t ring_create(comm_t *comm, size_t bytes);
void ring_free(ring_t *ring);

/* Each returns the library's status, and fails the test if wrong data arrives. */
int exchange_by_plan(ring_t *ring, uint64_t stamp);
int exchange_by_messages(ring_t *ring, uint64_t stamp);
int exchange_by_sum(ring_t *ring, uint64_t stamp);

#endif
