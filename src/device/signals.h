/* How the kernels at the two ends of a direct link signal each other and wait. This header is valid C11 and CUDA C++.
 *
 * Both ends count their exchanges. The sender's count says that the data has arrived, and the receiver's says that the
 * slot of the exchange before may be written again. Each counter has one writer, so no atomic operation crosses between
 * GPUs. */
#ifndef LC_DEVICE_SIGNALS_H
#define LC_DEVICE_SIGNALS_H

#include "comm_kernel.h"

/* One end's counters, in device memory. For each exchange this end adds 1 to `count`, and stores the result in
 * `remote`, which is the other end's `peer_count`. `link` is the link's index in its set. */
typedef struct {
    uint32_t *count, *peer_count, *remote;
    uint32_t link;
} lc_flag_t;

/* Counters that the blocks of a launch share, in device memory. `tickets` counts the blocks that have started and
 * `done` those that have finished, and both are 0 between launches. `broken` is set for good once a wait has failed. */
typedef struct {
    uint32_t tickets, done, broken;
} lc_tally_t;

/* Words in pinned memory, through which the host and running kernels tell each other of failures. */
typedef struct {
    uint32_t failed_link; /* 1 plus the index of the link on which a kernel has given up waiting */
    uint32_t in_nccl;     /* differs for each NCCL operation while it runs, and is 0 between them */
    uint32_t give_up[];   /* by link: set by the host once the peer will never signal */
} lc_alarms_t;

typedef struct {
    lc_tally_t *tally;
    lc_alarms_t *alarms;
    uint64_t timeout; /* of one wait, in nanoseconds */
} lc_signals_t;

/* Once a wait has failed, no later kernel of these links moves data or signals. */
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

/* Waits in a kernel for the peers of `count` links to signal. The block's threads take one link each. */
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

/* Counts the exchange on each link, and tells the peers. All threads of the last block call it, when no other block
 * reads the counts any more. */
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
