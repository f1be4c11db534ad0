/* Requests: declare an operation once, then start it and wait for it many times.
 *
 * Matching. Messages match in order per (communicator, source, destination, displacement, tag). There are no wildcards,
 * so requests that differ in one of these may be started in any order. A send may wait for its receive.
 *
 * Buffers. From a start until the wait, or the test that reports completion, a send's buffer must not be written and
 * a receive's buffer must not be touched.
 *
 * Progress. Any wait or test advances everything that is pending in the family. Once both ends have started, each end's
 * wait finishes even while the other is outside latcomm, such as in the application's own MPI_Barrier. The other end
 * must be in some latcomm wait or test only where:
 *  - the message travels in an envelope, which means that latcomm matches it rather than the backend: on QMP, and on
 *    MPI with a displacement beyond ±4 (±1 once a fifth or sixth dimension is displaced) or a tag beyond the range that
 *    docs/protocols.md gives;
 *  - shared memory is full, or the sender has too much data in it that is not yet received. The limits are 64 MiB in
 *    all, and 1,024 fragments of up to 64 KiB for one peer. That number falls on a host of over 16 ranks, down to 64
 *    fragments on a host of over 128;
 *  - a receive of more than COMM_SHM_MESSAGE_LIMIT bytes from the same host was passed to comm_request_allow_short, or
 *    was started while another with the same tag was pending;
 *  - the request is a collective.
 * On the backend's route, MPI itself may need the other end to be in some MPI call: for a long message, and for any
 * send that is more than 2,048 messages ahead of its receiver. */
#ifndef COMM_MESSAGE_H
#define COMM_MESSAGE_H

#include "base.h"

/* Within a host, a message is copied into shared memory and out again, and one over COMM_SHM_MESSAGE_LIMIT takes the
 * backend. Halo plans and collectives have no such limit.
 *
 * If both buffers are from comm_memory_allocate, a message of 16 KiB to COMM_ONE_COPY_LIMIT bytes is copied only once,
 * by whichever end is in latcomm first. If only the send's buffer is such memory, the single copy needs the receiver to
 * be in its wait at about the same time as the sender. If only the receive's buffer is, it needs the receive to be
 * started before the send, and a receive over COMM_SHM_MESSAGE_LIMIT also needs comm_request_allow_short. Otherwise the
 * message travels as in the first paragraph. If a send from such memory has to take the backend, the backend gets a
 * copy of the buffer. From then until the send is complete, comm_request_route says COMM_ROUTE_BACKEND, and only
 * checking mode reads the buffer. */
enum { COMM_SHM_MESSAGE_LIMIT = 4 << 20, COMM_ONE_COPY_LIMIT = 64 << 20 };

/* These declare a persistent send to `peer`, and a persistent receive from `peer`. A tag is any int from 0. `peer` may
 * be this rank, which makes a copy, or COMM_NO_RANK, which moves nothing. Messages between grid neighbours are in
 * grid.h. */
COMM_API int comm_declare_send(comm_t *comm, comm_buffer_t buffer, int peer, int tag, comm_request_t **request);
COMM_API int comm_declare_recv(comm_t *comm, comm_buffer_t buffer, int peer, int tag, comm_request_t **request);

/* Combines several requests of one family into one request, called a group. The members may be of any kind, even
 * groups. They are started in the order given, remain usable alone, and must outlive the group. */
COMM_API int comm_declare_group(comm_t *comm, comm_request_t *const *members, int count, comm_request_t **group);

/* Starts the request's operation. Refused if the request was started and hasn't been waited for. */
COMM_API int comm_start(comm_request_t *request);

/* Returns when the request is complete, and at once if it isn't started. If the sizes of a send and its receive
 * differ, the receive fails with COMM_ERR_LENGTH and its contents are undefined. After COMM_ERR_TIMEOUT or
 * COMM_ERR_DEADLOCK the request is still started, and may be waited for again. */
COMM_API int comm_wait(comm_request_t *request);

/* Never waits. If the request is complete, it sets *done to true and ends the request as comm_wait does. Otherwise it
 * sets *done to false. */
COMM_API int comm_test(comm_request_t *request, bool *done);

/* Waits until one of the started requests is complete, and ends that one as comm_wait does. *index gets its position in
 * the list, even if it failed. If several are complete, the first in the list is taken. Entries that are NULL or not
 * started are skipped, so the same list can be passed until all are done. *index is -1 if none is started, and after a
 * timeout. All the requests must belong to one family. */
COMM_API int comm_wait_any(comm_request_t *const *requests, int count, int *index);

/* Frees a request. Refused while the request is started or is a member of a group from comm_declare_group. The request
 * then stays valid, and its buffer must stay allocated. */
COMM_API int comm_request_free(comm_request_t *request);

/* Frees a request in any state, for a program that must leave between a start and its wait. COMM_OK means that the
 * request's buffers are safe to free. COMM_ERR_IN_USE means that the request is freed all the same, but that the
 * backend may yet use them, so they must stay allocated until the process ends: MPI can't withdraw a long send whose
 * receive was never started, and QMP can withdraw nothing. It returns within about a second either way.
 *
 * The other end is not told. Its message may or may not arrive, and one that is sent to an abandoned receive goes to
 * the next receive that matches. If a message of over 4,072 bytes is abandoned while it travels in an envelope, as on
 * QMP, all later envelopes to and from that peer fail with COMM_ERR_PEER. Abandoning a group (see comm_declare_group)
 * frees only the group, and returns COMM_ERR_IN_USE while a member is started: abandon the members next. Abandoning a
 * member is refused with COMM_ERR_STATE while its group exists. */
COMM_API int comm_request_abandon(comm_request_t *request);

/* Advances everything that is pending in the family, and never waits. It does that at most every 20 microseconds and
 * otherwise only reads the clock, so the outer loop of a computation can call it between a start and its wait, on the
 * thread that uses the family. An operation that fails meanwhile reports that in its own wait. */
COMM_API void comm_progress(comm_t *comm);

/* Gives a send or a receive that isn't started another buffer, at `base`. Its block, count and stride stay the same. */
COMM_API int comm_request_rebind(comm_request_t *request, const void *base);

/* Lets a receive take a message that is shorter than its buffer. The rest of the buffer is left alone. */
COMM_API int comm_request_allow_short(comm_request_t *request);

/* Gives the size of the message that a receive got when it last completed. */
COMM_API int comm_request_received(const comm_request_t *request, size_t *bytes);

/* Checking mode reads a send's buffer again in its wait or test, to see whether it was written too early. This call
 * turns that off for one send request. Use it if the buffer may be freed before the wait, because the program has
 * learnt in another way that the message arrived. It may be called while the send is started. */
COMM_API int comm_request_skip_buffer_check(comm_request_t *request);

/* Tells the route that the request's data takes, and why no faster one is used. The request must be a send, a receive,
 * or an allreduce from comm_cuda.h or comm_cuda_exact.h. */
COMM_API int comm_request_route(const comm_request_t *request, comm_route_t *route);

/* An idle hook is for a library that lets several threads use one family under a lock of its own. Each wait of the
 * family, a blocking collective's too, calls the hook when it is about to yield or sleep. `idle_seconds` is the time
 * for which the wait has seen no progress. The hook returns true if it has paused the thread itself, and false to leave
 * that to the wait.
 *
 * The hook may release the lock and take it again. Meanwhile other threads may use other requests, and run blocking
 * collectives on other communicators. The hook must keep the lock if it is called during a collective call that creates
 * a handle. Thread ranks with a hook detect no deadlock, since another thread may still end the wait. NULL removes the
 * hook. */
typedef bool (*comm_idle_hook_t)(double idle_seconds, void *arg);
COMM_API int comm_set_idle_hook(comm_t *comm, comm_idle_hook_t hook, void *arg);

/* An interrupt hook lets a program end a wait, as on Ctrl-C. A long wait of the family calls the hook every 20
 * milliseconds, or less often if there are over 100 ranks for each core. If the hook returns true, the wait fails with
 * COMM_ERR_INTERRUPTED and leaves everything as COMM_ERR_TIMEOUT does: a request or plan may be waited for again or
 * abandoned, whereas after a blocking collective the communicator refuses further ones. The hook runs on the waiting
 * thread, and must not use the family. It isn't called once the function of comm_run has returned, and comm_clone
 * doesn't pass it on. NULL removes it. */
typedef bool (*comm_interrupt_hook_t)(void *arg);
COMM_API int comm_set_interrupt_hook(comm_t *comm, comm_interrupt_hook_t hook, void *arg);

#endif
