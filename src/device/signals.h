/* How the kernels at the two ends of a direct link signal each other and wait. A link is direct if the sender's kernel
 * writes straight into the receiver's device memory. This header is valid C11 and CUDA C++.
 *
 * Each end counts its exchanges, and writes its count into the other end's memory. A new count from the sender tells
 * the receiver that the data has arrived. A new count from the receiver tells the sender that the slot of the previous
 * exchange may be overwritten. Each counter has only one writer, so no atomic read-modify-write crosses between
 * GPUs. */
#ifndef LC_DEVICE_SIGNALS_H
#define LC_DEVICE_SIGNALS_H

#include "comm_kernel.h"

/* The counters of one end of a direct link, in device memory. For each exchange this end adds 1 to `count`, and stores
 * the result in `remote`, which is the other end's `peer_count`. `link` is the link's index among the links of its plan
 * or sum. */
typedef struct {
    uint32_t *count, *peer_count, *remote;
    uint32_t link;
} lc_flag_t;

/* Counters that the thread blocks of a kernel launch share, in device memory. `tickets` counts the blocks that have
 * started and `done` those that have finished, and both are 0 between launches. `broken` is set, and never cleared,
 * once a kernel has given up waiting for a peer. */
typedef struct {
    uint32_t tickets, done, broken;
} lc_tally_t;

/* Words in pinned memory, through which the host and running kernels tell each other of failures. */
typedef struct {
    /* 0, or 1 plus the index of the link on which a kernel has given up waiting */
    uint32_t failed_link;
    /* This is 0 while none of the links' NCCL operations is running. Each operation sets it to a new nonzero value, so
     * that the host can tell how long one has run. */
    uint32_t in_nccl;
    /* One flag for each link. The host sets it to make a kernel stop waiting for a peer that will never signal. */
    uint32_t give_up[];
} lc_alarms_t;

typedef struct {
    lc_tally_t *tally;
    lc_alarms_t *alarms;
    uint64_t timeout; /* how long a kernel may wait for one signal, in nanoseconds */
} lc_signals_t;

/* Returns whether a kernel has given up waiting for a peer. After that, no kernel of the same plan or sum moves data or
 * signals a peer. */
COMM_BODY bool lc_is_broken(const lc_signals_t *signals)
{
    return *(const volatile uint32_t *)&signals->tally->broken;
}

COMM_BODY bool lc_peer_is_behind(const lc_flag_t *flag, uint32_t count)
{
    return (int32_t)(comm_load_acquire(flag->peer_count) - count) < 0;
}

COMM_BODY void lc_await_peer(const lc_signals_t *signals, const lc_flag_t *flag)
{
    enum { POLLS_BETWEEN_CHECKS = 64 };
    uint32_t count = *flag->count;
    uint64_t began = 0;
    for (uint32_t polls = 1; lc_peer_is_behind(flag, count); polls++) {
        comm_pause();
        if (polls % POLLS_BETWEEN_CHECKS)
            continue;
        if (lc_is_broken(signals))
            return;
        began = began ? began : comm_nanoseconds();
        bool hopeless =
            comm_load_acquire(&signals->alarms->give_up[flag->link]) || comm_nanoseconds() - began > signals->timeout;
        if (hopeless && lc_peer_is_behind(flag, count)) {
            comm_store_release(&signals->tally->broken, 1);
            comm_store_release(&signals->alarms->failed_link, flag->link + 1);
            return;
        }
    }
}

/* Waits in a kernel until the peer of each of the `count` links has signalled. The links are divided among the threads
 * of the block. */
COMM_BODY void lc_await_peers(const lc_signals_t *signals, const lc_flag_t *flags, uint32_t count, comm_thread_t self)
{
    for (uint32_t i = self.thread; i < count; i += self.threads)
        lc_await_peer(signals, &flags[i]);
}

/* One thread of each block calls this when the block's work is done. It returns true in the last block to do so. */
COMM_BODY bool lc_is_last_block(const lc_signals_t *signals, comm_thread_t self)
{
    return self.blocks == 1 || comm_fetch_add(&signals->tally->done, 1) == self.blocks - 1;
}

/* Adds 1 to this end's count of exchanges on each of the `count` links, and writes the new value to the link's peer.
 * All threads of the last block to finish call this, since by then no other block reads the counts. */
COMM_BODY void lc_signal_peers(const lc_signals_t *signals, const lc_flag_t *flags, uint32_t count, comm_thread_t self)
{
    for (uint32_t i = self.thread; i < count; i += self.threads) {
        lc_flag_t flag = flags[i];
        uint32_t next = *flag.count + 1;
        if (lc_is_broken(signals))
            break;
        *flag.count = next;
        comm_store_release(flag.remote, next);
    }
    if (self.thread == 0)
        signals->tally->tickets = signals->tally->done = 0;
}

#endif
