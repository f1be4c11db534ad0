/* Communication from inside a kernel, on a window that the host made (comm_window.h).
 *
 *     __global__ void shift(comm_device_window_t window, const double *face, size_t bytes, int up, int down)
 *     {
 *         comm_device_put(&window, COMM_SCOPE_BLOCK, up, 0, face, bytes);
 *         comm_device_signal(&window, COMM_SCOPE_BLOCK, up, 0);
 *         if (comm_device_wait(&window, COMM_SCOPE_BLOCK, down, 0) == COMM_DEVICE_OK)
 *             use(comm_device_ghosts(&window, window.rank));
 *     }
 *
 * The `scope` of a call is a comm_scope_t, and names the group that makes it: one thread, a warp or a block. All
 * threads of the group make the call with equal arguments, and synchronise in it. Peers are ranks of the window's
 * communicator, this one included. With COMM_NO_RANK (-1) a call does nothing, and succeeds.
 *
 * Each peer has its own slots. A slot counts signals, and each wait takes one, so a kernel or a graph may run any
 * number of times. One group at a time may signal on a slot, and one may wait on it.
 *
 * What a group wrote before a signal or a barrier, by a put or by plain stores, is seen by the group that waited for
 * it. Read ghosts with plain loads, not through __ldg or a const __restrict__ pointer. Nothing stops a put from
 * overwriting ghosts that are still being read: signal back, or pass a barrier, first.
 *
 * A call returns COMM_DEVICE_OK, COMM_DEVICE_BAD_ARGUMENT or COMM_DEVICE_TIMEOUT, and the window keeps the first
 * failure for comm_window_check. A wait or barrier that timed out has taken nothing, and may be called again.
 *
 * This header needs no other from CUDA or the C library, and compiles under nvcc, NVRTC and clang. */
#ifndef COMM_DEVICE_CUH
#define COMM_DEVICE_CUH

/* To run this header on a CPU, latcomm's tests define LC_ON_DEVICE and replace the PTX wrappers with plain C. */
#ifndef LC_ON_DEVICE
#include "comm/device_ptx.cuh"
#endif

/* Everything from here to comm_device_ghosts is private. */

typedef struct {
    int scope;
    unsigned member, members;
} lc_kernel_group_t;

static inline LC_ON_DEVICE lc_kernel_group_t lc_kernel_group(int scope)
{
    lc_kernel_group_t group = {scope, 0, 1};
    if (scope == COMM_SCOPE_WARP || scope == COMM_SCOPE_BLOCK) {
        group.member = lc_ptx_thread();
        group.members = lc_ptx_block_threads();
    }
    if (scope == COMM_SCOPE_WARP) {
        unsigned from_this_warp_on = group.members - group.member / 32 * 32;
        group.member %= 32;
        group.members = from_this_warp_on < 32 ? from_this_warp_on : 32;
    }
    return group;
}

static inline LC_ON_DEVICE bool lc_kernel_meet(lc_kernel_group_t group, bool holds)
{
    if (group.scope == COMM_SCOPE_BLOCK)
        return lc_ptx_block_all(holds);
    if (group.scope == COMM_SCOPE_WARP)
        return lc_ptx_warp_all(0xffffffffU >> (32 - group.members), holds);
    /* A put copies data of any type as words, so the compiler must not move other accesses across it. */
    lc_ptx_compiler_fence();
    return holds;
}

static inline LC_ON_DEVICE int lc_kernel_fail(const comm_device_window_t *window, comm_window_fault_t fault)
{
    comm_window_fault_t *kept = window->fault;
    if (lc_ptx_claim(&kept->call, fault.call)) {
        kept->offset = fault.offset;
        kept->bytes = fault.bytes;
        kept->status = fault.status;
        kept->scope = fault.scope;
        kept->peer = fault.peer;
        kept->slot = fault.slot;
    }
    return fault.status;
}

static inline LC_ON_DEVICE int lc_kernel_fail_on_slot(const comm_device_window_t *window, int call, int status,
                                                      int scope, int peer, int slot)
{
    comm_window_fault_t fault = {(comm_word_t)call, 0, 0, status, scope, peer, slot};
    return lc_kernel_fail(window, fault);
}

static inline LC_ON_DEVICE bool lc_kernel_knows(const comm_device_window_t *window, int scope, int peer, int slot)
{
    return (unsigned)scope <= COMM_SCOPE_BLOCK && peer >= -1 && peer < window->size && slot >= 0 &&
           slot < window->slots;
}

/* Waits until `counter` reaches `count`, and returns false if the deadline passes first. The clock is read before the
 * counter, so a kernel that was preempted for the whole timeout still looks once more. */
static inline LC_ON_DEVICE bool lc_kernel_await(const comm_word_t *counter, comm_word_t count, comm_word_t deadline)
{
    for (bool late = false; lc_ptx_load_acquire(counter) < count; late = lc_ptx_nanoseconds() > deadline) {
        if (late)
            return false;
        lc_ptx_pause();
    }
    return true;
}

#define LC_KERNEL_COPY(type, group, to, from, bytes)                                                                   \
    for (comm_word_t i = (group).member; i < (bytes) / sizeof(type); i += (group).members)                             \
    ((type *)(to))[i] = ((const type *)(from))[i]

/* Copies `bytes` with all threads of `group`: the thread, warp or block that makes the call. Neighbouring threads take
 * neighbouring words, so that accesses coalesce. The words have the widest size, up to 16 bytes, at which both
 * addresses can be aligned. */
static inline LC_ON_DEVICE void lc_kernel_copy(lc_kernel_group_t group, char *to, const char *from, comm_word_t bytes)
{
    comm_word_t skew = ((comm_word_t)to ^ (comm_word_t)from) | 16, width = skew & (0 - skew);
    comm_word_t head = (0 - (comm_word_t)to) & (width - 1);
    if (width < 4 || head > bytes)
        head = bytes;
    comm_word_t body = (bytes - head) & ~(width - 1), done = head + body;
    LC_KERNEL_COPY(char, group, to, from, head);
    if (width == 16)
        for (comm_word_t at = head + 16ULL * group.member; at < done; at += 16ULL * group.members)
            lc_ptx_copy16(to + at, from + at);
    else if (width == 8)
        LC_KERNEL_COPY(comm_word_t, group, to + head, from + head, body);
    else
        LC_KERNEL_COPY(unsigned, group, to + head, from + head, body);
    LC_KERNEL_COPY(char, group, to + done, from + done, bytes - done);
}

#undef LC_KERNEL_COPY

/* The comm_device_* calls take the struct that comm_window_device fills. Pass it to the kernel by value. */

/* Returns the address of the window's memory on rank `peer`, called its ghosts, for plain loads and stores. It is NULL
 * if the window's communicator has no such rank. */
static inline LC_ON_DEVICE void *comm_device_ghosts(const comm_device_window_t *window, int peer)
{
    return peer >= 0 && peer < window->size ? window->peers[peer].ghosts : (char *)0;
}

/* Copies `bytes` to `offset` in the window's memory on rank `peer`, which must hold them and not overlap the source.
 * The caller is one thread, warp or block, as `scope` says. Any of its threads may have written the source, and may
 * change it on return. */
static inline LC_ON_DEVICE int comm_device_put(const comm_device_window_t *window, int scope, int peer,
                                               comm_word_t offset, const void *source, comm_word_t bytes)
{
    comm_window_fault_t refusal = {COMM_WINDOW_PUT, offset, bytes, COMM_DEVICE_BAD_ARGUMENT, scope, peer, 0};
    if (!lc_kernel_knows(window, scope, peer, 0))
        return lc_kernel_fail(window, refusal);
    if (peer < 0)
        return COMM_DEVICE_OK;
    const comm_window_peer_t *to = &window->peers[peer];
    if (offset > to->ghost_bytes || bytes > to->ghost_bytes - offset || (!source && bytes > 0))
        return lc_kernel_fail(window, refusal);
    lc_kernel_group_t group = lc_kernel_group(scope);
    lc_kernel_meet(group, true);
    if (bytes > 0)
        lc_kernel_copy(group, to->ghosts + offset, (const char *)source, bytes);
    lc_kernel_meet(group, true);
    return COMM_DEVICE_OK;
}

/* Sends the peer one signal on `slot`, for its comm_device_wait to take. It never waits for the peer. */
static inline LC_ON_DEVICE int comm_device_signal(const comm_device_window_t *window, int scope, int peer, int slot)
{
    if (!lc_kernel_knows(window, scope, peer, slot))
        return lc_kernel_fail_on_slot(window, COMM_WINDOW_SIGNAL, COMM_DEVICE_BAD_ARGUMENT, scope, peer, slot);
    if (peer < 0)
        return COMM_DEVICE_OK;
    const comm_window_peer_t *to = &window->peers[peer];
    lc_kernel_group_t group = lc_kernel_group(scope);
    lc_kernel_meet(group, true);
    if (group.member == 0)
        lc_ptx_store_release(&to->outgoing[slot], ++to->sent[slot]);
    return COMM_DEVICE_OK;
}

/* Takes one signal that the peer sent to this rank on `slot`, waiting for it no longer than the window's timeout. */
static inline LC_ON_DEVICE int comm_device_wait(const comm_device_window_t *window, int scope, int peer, int slot)
{
    if (!lc_kernel_knows(window, scope, peer, slot))
        return lc_kernel_fail_on_slot(window, COMM_WINDOW_WAIT, COMM_DEVICE_BAD_ARGUMENT, scope, peer, slot);
    if (peer < 0)
        return COMM_DEVICE_OK;
    const comm_window_peer_t *from = &window->peers[peer];
    lc_kernel_group_t group = lc_kernel_group(scope);
    bool came = true;
    if (group.member == 0) {
        came = lc_kernel_await(&from->incoming[slot], from->taken[slot] + 1, lc_ptx_nanoseconds() + window->timeout_ns);
        if (came)
            from->taken[slot]++;
        else
            lc_kernel_fail_on_slot(window, COMM_WINDOW_WAIT, COMM_DEVICE_TIMEOUT, scope, peer, slot);
    }
    return lc_kernel_meet(group, came) ? COMM_DEVICE_OK : COMM_DEVICE_TIMEOUT;
}

/* Returns once every rank of the window's communicator has called it with this slot. On each rank the caller is one
 * thread, warp or block, as `scope` says. Barriers' slots are separate from signals' slots. To run several barriers at
 * once, give each its own slot. */
static inline LC_ON_DEVICE int comm_device_barrier(const comm_device_window_t *window, int scope, int slot)
{
    if (!lc_kernel_knows(window, scope, window->rank, slot))
        return lc_kernel_fail_on_slot(window, COMM_WINDOW_BARRIER, COMM_DEVICE_BAD_ARGUMENT, scope, -1, slot);
    lc_kernel_group_t group = lc_kernel_group(scope);
    lc_kernel_meet(group, true);
    comm_word_t round = window->barriers_passed[slot] + 1, deadline = lc_ptx_nanoseconds() + window->timeout_ns;
    int counter = window->slots + slot;
    for (int peer = (int)group.member; peer < window->size; peer += (int)group.members)
        lc_ptx_store_release(&window->peers[peer].outgoing[counter], round);
    bool came = true;
    for (int peer = (int)group.member; came && peer < window->size; peer += (int)group.members) {
        came = lc_kernel_await(&window->peers[peer].incoming[counter], round, deadline);
        if (!came)
            lc_kernel_fail_on_slot(window, COMM_WINDOW_BARRIER, COMM_DEVICE_TIMEOUT, scope, peer, slot);
    }
    if (!lc_kernel_meet(group, came))
        return COMM_DEVICE_TIMEOUT;
    if (group.member == 0)
        window->barriers_passed[slot] = round;
    return COMM_DEVICE_OK;
}

/* The comm_scalar_* calls are for code generators, and take only scalars and pointers. They do what the comm_device_*
 * calls do, on the pointer from comm_window_handle. latcomm_device.bc holds them as LLVM bitcode. */

#ifndef LC_SCALAR_API
#define LC_SCALAR_API static inline LC_ON_DEVICE
#endif

LC_SCALAR_API int comm_scalar_rank(const void *handle)
{
    return ((const comm_device_window_t *)handle)->rank;
}

LC_SCALAR_API int comm_scalar_size(const void *handle)
{
    return ((const comm_device_window_t *)handle)->size;
}

LC_SCALAR_API void *comm_scalar_ghosts(const void *handle, int peer)
{
    return comm_device_ghosts((const comm_device_window_t *)handle, peer);
}

LC_SCALAR_API int comm_scalar_put(const void *handle, int scope, int peer, comm_word_t offset, const void *source,
                                  comm_word_t bytes)
{
    return comm_device_put((const comm_device_window_t *)handle, scope, peer, offset, source, bytes);
}

LC_SCALAR_API int comm_scalar_signal(const void *handle, int scope, int peer, int slot)
{
    return comm_device_signal((const comm_device_window_t *)handle, scope, peer, slot);
}

LC_SCALAR_API int comm_scalar_wait(const void *handle, int scope, int peer, int slot)
{
    return comm_device_wait((const comm_device_window_t *)handle, scope, peer, slot);
}

LC_SCALAR_API int comm_scalar_barrier(const void *handle, int scope, int slot)
{
    return comm_device_barrier((const comm_device_window_t *)handle, scope, slot);
}

#endif
