/* A schedule is the list of one rank's steps in a collective, with the messages and scratch memory that they use. It is
 * built once and run any number of times. Building involves no other rank. Running adds nothing to the schedule, though
 * a message may allocate at its first start. */
#ifndef LC_SCHEDULE_H
#define LC_SCHEDULE_H

#include "collective/schedule/shm_collective.h"
#include "core/observe.h"
#include "message/message.h"

typedef enum {
    LC_STEP_SEND,
    LC_STEP_RECV,
    LC_STEP_WAIT, /* waits for all the messages started so far */
    LC_STEP_COPY,
    LC_STEP_COMBINE,
    LC_STEP_SHM,   /* a shared-memory collective, which blocks */
    LC_STEP_NATIVE /* a collective of the backend's, which blocks */
} lc_step_kind_t;

typedef struct {
    lc_step_kind_t kind;
    char *data; /* a message's buffer, or the destination of a copy or a combination */
    /* A copy moves `count` blocks of `bytes` each, and a combination has `count` input arrays of that length. */
    size_t bytes, count;
    union {
        int peer;
        struct {
            const char *from;
            ptrdiff_t to_stride, from_stride;
        } copy;
        struct {
            const lc_reducer_t *reducer;
            const char *const *parts;
            char *scratch;
        } combine;
        struct {
            lc_shm_collective_t *collective;
            const lc_operation_t *operation;
        } shm;
        struct {
            comm_channel_t *channel;
            const comm_backend_collective_t *what;
        } native;
    };
} lc_step_t;

typedef struct {
    void *items;
    size_t count, capacity;
} lc_growing_array_t;

typedef struct {
    comm_t *comm;
    lc_space_t space;
    uint32_t tag; /* the tag of all its messages; it may be set at any time before the first run */
    const char *label;
    bool may_block;     /* the schedule may have LC_STEP_SHM and LC_STEP_NATIVE steps, which block */
    bool packed;        /* every message is packed data, as in combine.h */
    bool out_of_memory; /* building failed; adding further steps does nothing */
    bool holds_much;    /* its scratch memory is too large to keep between blocking calls */

    lc_growing_array_t steps, messages, buffers;
    size_t messages_used, buffers_used;

    size_t next_step;
    size_t started, finished; /* how many messages have been started, and found complete, in this run */
    bool under_way;           /* a run has begun, and has not ended with all its messages complete */
    /* Set if a run was given up while the backend had a message or a collective under way, so that the backend may
     * still be using a buffer. */
    bool broke_off;
    const lc_message_t *failed; /* the last message that failed in this run, or NULL */
    lc_sender_t sender;
} lc_schedule_t;

/* Removes all steps from the schedule. Its messages and scratch memory are kept, to be reused by the steps added
 * next. */
static inline void lc_schedule_clear(lc_schedule_t *schedule)
{
    schedule->steps.count = schedule->messages_used = schedule->buffers_used = 0;
    schedule->out_of_memory = schedule->packed = false;
}

/* Withdraws any messages in flight and frees all the schedule's memory. The schedule may then be built again. If the
 * backend may still be using a buffer, this leaks the scratch memory on purpose and returns false. */
bool lc_schedule_release(lc_schedule_t *schedule);

/* Returns scratch memory for `count` items, which lasts until the schedule is cleared. If memory runs out, it returns
 * NULL and sets schedule->out_of_memory. */
void *lc_scratch(lc_schedule_t *schedule, size_t count, size_t item_bytes);

/* These add a send, a receive and a wait to the schedule. Messages start in the order added, and are complete after the
 * next wait. Messages from one rank to another are matched by their order, so both ranks must add them in the same
 * order. */
void lc_add_send(lc_schedule_t *schedule, int rank, const void *data, size_t bytes);
void lc_add_recv(lc_schedule_t *schedule, int rank, void *data, size_t bytes);
void lc_add_wait(lc_schedule_t *schedule);

/* These add a local copy: of one block, or of `count` blocks whose strides are in bytes. lc_add_copy adds nothing if
 * `to` equals `from`. */
void lc_add_copy(lc_schedule_t *schedule, void *to, const void *from, size_t bytes);
void lc_add_strided_copy(lc_schedule_t *schedule, void *to, ptrdiff_t to_stride, const void *from,
                         ptrdiff_t from_stride, size_t bytes, size_t count);

/* Adds a step that combines the `count` arrays in `parts` into `out`, as lc_combine_tree does. The list `parts` and
 * `reducer` are not copied, so they must last as long as the step. */
void lc_add_combine(lc_schedule_t *schedule, const lc_reducer_t *reducer, char *out, const char *const *parts,
                    int count, size_t bytes);

/* Adds a step that combines the arrays `left` and `right` into `out`. `reducer` must last as long as the step. */
void lc_add_combine_two(lc_schedule_t *schedule, const lc_reducer_t *reducer, char *out, const char *left,
                        const char *right, size_t bytes);

void lc_add_shm(lc_schedule_t *schedule, lc_shm_collective_t *shm, const lc_operation_t *operation);
void lc_add_native(lc_schedule_t *schedule, comm_channel_t *channel, const comm_backend_collective_t *what);

/* Prepares a new run from the first step. Call it before the first lc_schedule_advance of each run. */
void lc_schedule_rewind(lc_schedule_t *schedule);

/* Takes steps until one would have to wait. Returns true once the run has ended, in success or failure. */
bool lc_schedule_advance(lc_schedule_t *schedule);

/* Returns the status of a run that has ended. A message of the wrong length is reported here, but has not stopped the
 * run, so the other ranks finish too. After any other failure, or a wrong length of packed data, this withdraws the
 * messages, and the schedule can't run again. */
int lc_schedule_result(lc_schedule_t *schedule, const char *call);

/* Runs the schedule from its first step to its last, blocking as needed, and returns the run's status. */
int lc_schedule_run(lc_schedule_t *schedule, const char *call);

#endif
