#include "host_instructions.h"

#include "comm_device.cuh"
#include "window_kernels.h"

#define EITHER_FORM(name, ...)                                                                                         \
    (args->handle ? comm_scalar_##name(args->handle, __VA_ARGS__) : comm_device_##name(&args->window, __VA_ARGS__))

typedef struct {
    int index, member, members;
} group_t;

COMM_BODY group_t group_of(const window_args_t *args, comm_thread_t self)
{
    int width = args->scope == COMM_SCOPE_THREAD ? 1 : args->scope == COMM_SCOPE_WARP ? 32 : (int)self.threads;
    int index = (int)self.thread / width, rest = (int)self.threads - index * width;
    group_t group = {index, (int)self.thread % width, rest < width ? rest : width};
    return group;
}

COMM_BODY unsigned char stamp(int rank, int group, int round, int at)
{
    return (unsigned char)(rank * 101 + group * 59 + round * 17 + at * 3 + 1);
}

COMM_BODY void ring(const window_args_t *args, comm_thread_t self)
{
    enter_kernel(self);
    group_t group = group_of(args, self);
    int rank = args->handle ? comm_scalar_rank(args->handle) : args->window.rank;
    int size = args->handle ? comm_scalar_size(args->handle) : args->window.size;
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, wrong = 0;
    int offset = group.index * SLICE_BYTES, data = group.index, receipt = WINDOW_GROUPS + group.index;
    const unsigned char *ghosts = (const unsigned char *)EITHER_FORM(ghosts, rank);
    for (int round = 0; round < WINDOW_ROUNDS && group.index < WINDOW_GROUPS; round++) {
        /* Backwards, so that a thread copies what others wrote. */
        for (int at = SLICE_BYTES - 1 - group.member; at >= 0; at -= group.members)
            args->source[offset + at] = stamp(rank, group.index, round, at);
        wrong += EITHER_FORM(put, args->scope, next, offset, args->source + offset, SLICE_BYTES) != 0;
        wrong += EITHER_FORM(signal, args->scope, next, data) != 0;
        wrong += EITHER_FORM(wait, args->scope, previous, data) != 0;
        for (int at = group.member; at < SLICE_BYTES; at += group.members)
            wrong += ghosts[offset + at] != stamp(previous, group.index, round, at);
        wrong += EITHER_FORM(signal, args->scope, previous, receipt) != 0;
        wrong += EITHER_FORM(wait, args->scope, next, receipt) != 0;
    }
    args->results[self.thread] = wrong;
}

COMM_BODY void barriers(const window_args_t *args, comm_thread_t self)
{
    enter_kernel(self);
    group_t group = group_of(args, self);
    int rank = args->window.rank, size = args->window.size, row = group.index * size, wrong = 0;
    const unsigned char *ghosts = (const unsigned char *)EITHER_FORM(ghosts, rank);
    for (int round = 0; round < WINDOW_ROUNDS && group.index < WINDOW_GROUPS; round++) {
        for (int peer = group.members - 1 - group.member; peer < size; peer += group.members)
            ((unsigned char *)EITHER_FORM(ghosts, peer))[row + rank] = stamp(rank, group.index, round, peer);
        wrong += EITHER_FORM(barrier, args->scope, group.index) != 0;
        for (int peer = 0; peer < size; peer++)
            wrong += ghosts[row + peer] != stamp(peer, group.index, round, rank);
        wrong += EITHER_FORM(barrier, args->scope, group.index) != 0;
    }
    args->results[self.thread] = wrong;
}

COMM_BODY void one_call(const window_args_t *args, comm_thread_t self)
{
    enter_kernel(self);
    int *result = &args->results[self.thread];
    if (args->call == COMM_WINDOW_PUT)
        *result = EITHER_FORM(put, args->scope, args->peer, args->offset, args->source, args->bytes);
    else if (args->call == COMM_WINDOW_SIGNAL)
        *result = EITHER_FORM(signal, args->scope, args->peer, args->slot);
    else if (args->call == COMM_WINDOW_WAIT)
        *result = EITHER_FORM(wait, args->scope, args->peer, args->slot);
    else
        *result = EITHER_FORM(barrier, args->scope, args->slot);
}

COMM_KERNEL(window_ring_kernel, ring, window_args_t, MEETING_BYTES, 0)
COMM_KERNEL(window_barrier_kernel, barriers, window_args_t, MEETING_BYTES, 0)
COMM_KERNEL(window_call_kernel, one_call, window_args_t, MEETING_BYTES, 0)
