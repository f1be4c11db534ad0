/* Requests: declare an operation once, then start it and wait for it many times.
 *
 * Matching. Messages match in order per (communicator, source, destination, displacement, tag). There are no wildcards,
 * so handles that differ in one of these may be started in any order. A send may wait for its receive.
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
 *  - shared memory is full, or the sender has too much unreceived there: over 64 MiB in all, or for one peer over 1,024
 *    fragments of up to 64 KiB (fewer on a host of over 16 ranks, down to 64 with over 128);
 *  - a receive of more than COMM_SHM_MESSAGE_LIMIT bytes on one host allows short messages, or was started behind
 *    another with the same tag;
 *  - the request is a collective.
 * On the backend's route, MPI itself may need the other end to be in some MPI call: for a long message, and for any
 * send that is more than 2,048 ahead of its receiver. */
#ifndef COMM_MESSAGE_H
#define COMM_MESSAGE_H

#include "base.h"

/* Within a host, a message is copied into shared memory and out again, and one over COMM_SHM_MESSAGE_LIMIT takes the
 * backend. Halo plans and collectives have no such limit.
 *
 * With buffers from comm_memory_allocate, a message from 16 KiB to COMM_ONE_COPY_LIMIT is copied once, by whichever end
 * is in latcomm first. If only the send's buffer is such memory, the receiver must wait at about the same time for
 * that. If only the receive's is, the receive must be started before the send, and one over COMM_SHM_MESSAGE_LIMIT must
 * allow short messages. Otherwise the message travels as above. If a send from such memory has to take the backend, the
 * backend gets a copy. From then until the send is complete, comm_request_route says COMM_ROUTE_BACKEND, and only
 * checking mode reads the buffer. */
enum { COMM_SHM_MESSAGE_LIMIT = 4 << 20, COMM_ONE_COPY_LIMIT = 64 << 20 };

/* A tag is any int from 0. `peer` may be this rank, which makes a copy, or COMM_NO_RANK, which moves nothing. Messages
 * between grid neighbours are in grid.h. */
COMM_API int comm_declare_send(comm_t *comm, comm_buffer_t buffer, int peer, int tag, comm_request_t **request);
COMM_API int comm_declare_recv(comm_t *comm, comm_buffer_t buffer, int peer, int tag, comm_request_t **request);

/* Combines several requests of one family into one. The members may be messages, collectives or groups. They are
 * started in the order given, remain usable alone, and must outlive the group. */
COMM_API int comm_declare_group(comm_t *comm, comm_request_t *const *members, int count, comm_request_t **group);

/* Refused if the request was started and hasn't been waited for. */
COMM_API int comm_start(comm_request_t *request);

/* Returns when the request is complete, and at once if it isn't started. If the sizes of a send and its receive
 * differ, the receive fails with COMM_ERR_LENGTH and its contents are undefined. After COMM_ERR_TIMEOUT or
 * COMM_ERR_DEADLOCK the request is still started, and may be waited for again. */
COMM_API int comm_wait(comm_request_t *request);

/* As comm_wait if the request is complete; else sets *done to false. */
COMM_API int comm_test(comm_request_t *request, bool *done);

/* Waits until one of the started requests is complete, and ends that one as comm_wait does. *index is its place in the
 * list, even if it failed, and the lowest if several are complete. Entries that are NULL or not started are skipped, so
 * the same list serves until all are done: *index is then -1, as it is after a timeout. All are of one family. */
COMM_API int comm_wait_any(comm_request_t *const *requests, int count, int *index);

/* Refused while the request is started or in a group: it and its buffer then stay live. */
COMM_API int comm_request_free(comm_request_t *request);

/* Frees a request in any state, for a program that must leave between a start and its wait. COMM_OK means that the
 * request's buffers are safe to free. COMM_ERR_IN_USE means that the request is freed all the same, but that the
 * backend may yet use them, so they must stay allocated until the process ends: MPI can't withdraw a long send whose
 * receive was never started, and QMP can withdraw nothing. It returns within about a second either way.
 *
 * The other end is not told. Its message may or may not arrive, and one that is sent to an abandoned receive goes to
 * the next receive that matches. If a message of over 4,072 bytes is abandoned while it travels in an envelope, as on
 * QMP, all later envelopes to and from that peer fail with COMM_ERR_PEER. Abandoning a group frees only the group, and
 * returns COMM_ERR_IN_USE while a member is started: abandon the members next. A member is refused with COMM_ERR_STATE
 * while its group exists. */
COMM_API int comm_request_abandon(comm_request_t *request);

/* Advances everything that is pending in the family, and never waits. It does that at most every 20 microseconds and
 * otherwise only reads the clock, so a kernel's outer loop can call it between a start and its wait, on the thread
 * that uses the family. Failures show in that wait. */
COMM_API void comm_progress(comm_t *comm);

/* Points a message that isn't started at another buffer of the same shape. */
COMM_API int comm_request_rebind(comm_request_t *request, const void *base);

/* Lets a receive take a message that is shorter than its buffer. The rest of the buffer is left alone. */
COMM_API int comm_request_allow_short(comm_request_t *request);

/* The size of the message that a receive last completed with. */
COMM_API int comm_request_received(const comm_request_t *request, size_t *bytes);

/* Stops checking mode from reading this send's buffer again in its wait or test. Call it if the buffer may be gone by
 * then, because the program has learnt in another way that the message arrived. The send may be started. */
COMM_API int comm_request_skip_buffer_check(comm_request_t *request);

/* Tells the route that the request's data takes, and why no faster one is used. */
COMM_API int comm_request_route(const comm_request_t *request, comm_route_t *route);

/* For a layer that lets several threads use one family under a lock of its own. Each wait of the family, a blocking
 * collective's too, calls the hook when it is about to yield or sleep, with the time for which nothing has moved. The
 * hook returns true if it has paused the thread itself, and false to leave that to the wait.
 *
 * The hook may release the lock and take it again. Meanwhile other threads may use other requests, and run blocking
 * collectives on other communicators. The hook must keep the lock if it is called during a collective call that creates
 * a handle. Thread ranks with a hook detect no deadlock, since another thread may still end the wait. NULL removes the
 * hook. */
typedef bool (*comm_idle_hook_t)(double idle_seconds, void *arg);
COMM_API int comm_set_idle_hook(comm_t *comm, comm_idle_hook_t hook, void *arg);

/* For ending a wait on Ctrl-C. A wait of the family that has lasted 20 milliseconds calls the hook that often, or more
 * seldom with over 100 ranks a core. If the hook returns true, the wait fails with COMM_ERR_INTERRUPTED and leaves
 * everything as COMM_ERR_TIMEOUT does: a request or plan may be waited for again or abandoned, whereas after a blocking
 * collective the communicator refuses further ones. The hook runs on the waiting thread, and must not use the family.
 * It isn't called once the function of comm_run has returned, and clones don't inherit it. NULL removes it. */
typedef bool (*comm_interrupt_hook_t)(void *arg);
COMM_API int comm_set_interrupt_hook(comm_t *comm, comm_interrupt_hook_t hook, void *arg);

#endif
