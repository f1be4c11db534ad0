#include "stamps.h"

ring_t ring_create(comm_t *comm, size_t bytes)
{
    ring_t ring = {.comm = comm,
                   .words = bytes / sizeof(uint64_t),
                   .field = conformance_allocate(comm, bytes),
                   .received = conformance_allocate(comm, bytes)};
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &ring.grid));
    OK(comm_halo_create(ring.grid, &COMM_HALO(.local = {1}, .site_bytes = bytes), &ring.halo));
    return ring;
}

void ring_free(ring_t *ring)
{
    comm_t *comm = ring->comm;
    OK(comm_halo_free(ring->halo));
    OK(comm_grid_free(ring->grid));
    free(ring->field);
    free(ring->received);
}

static uint64_t word_of(uint64_t stamp, int rank, size_t index)
{
    return (stamp << 32) + ((uint64_t)rank << 24) + index;
}

static void fill(ring_t *ring, uint64_t stamp)
{
    for (size_t i = 0; i < ring->words; i++)
        ring->field[i] = word_of(stamp, comm_rank(ring->comm), i);
}

static void check(const ring_t *ring, const uint64_t *words, uint64_t stamp, int sender)
{
    const comm_t *comm = ring->comm;
    for (size_t i = 0; i < ring->words; i++)
        CHECK(words[i] == word_of(stamp, sender, i), "word %zu of stamp %llu is %llx", i, (unsigned long long)stamp,
              (unsigned long long)words[i]);
}

int exchange_by_plan(ring_t *ring, uint64_t stamp)
{
    fill(ring, stamp);
    COMM_TRY(comm_halo_start(ring->halo, ring->field));
    COMM_TRY(comm_halo_wait(ring->halo));
    check(ring, comm_halo_ghost(ring->halo, 0, COMM_FACE(0, -1)), stamp, previous_rank(ring->comm));
    check(ring, comm_halo_ghost(ring->halo, 0, COMM_FACE(0, +1)), stamp, next_rank(ring->comm));
    return COMM_OK;
}

int exchange_by_messages(ring_t *ring, uint64_t stamp)
{
    comm_t *comm = ring->comm;
    size_t bytes = ring->words * sizeof(uint64_t);
    fill(ring, stamp);
    comm_request_t *recv = started_recv(comm, comm_contiguous(ring->received, bytes), previous_rank(comm), 0);
    comm_request_t *send = started_send(comm, comm_contiguous(ring->field, bytes), next_rank(comm), 0);
    COMM_TRY(comm_wait(recv));
    COMM_TRY(comm_wait(send));
    check(ring, ring->received, stamp, previous_rank(comm));
    OK(comm_request_free(recv));
    return comm_request_free(send);
}

int exchange_by_sum(ring_t *ring, uint64_t stamp)
{
    comm_t *comm = ring->comm;
    uint64_t sum = stamp;
    COMM_TRY(comm_allreduce(comm, &sum, 1, COMM_UINT64, COMM_SUM));
    CHECK(sum == stamp * (uint64_t)comm_size(comm), "the sum is %llu", (unsigned long long)sum);
    return COMM_OK;
}
