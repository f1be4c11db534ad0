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
    LC_STEP_WAIT, /* for all messages started so far */
    LC_STEP_COPY,
    LC_STEP_COMBINE,
    LC_STEP_SHM,   /* a shared-memory collective, which blocks */
    LC_STEP_NATIVE /* a collective of the backend's, which blocks */
} lc_step_kind_t;

typedef struct {
    lc_step_kind_t kind;
    char *data; /* a message's buffer, or the destination of a copy or a combination */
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
    uint32_t tag; /* may be set at any time before the first run */
    const char *label;
    bool may_block;     /* steps that block are allowed */
    bool packed;        /* every message is packed data, as in combine.h */
    bool out_of_memory; /* building failed; adding further steps does nothing */
    bool holds_much;    /* its scratch memory is too large to keep between blocking calls */

    lc_growing_array_t steps, messages, buffers;
    size_t messages_used, buffers_used;

    size_t next_step;
    size_t started, finished; /* messages, in this run */
    bool under_way;           /* a run has begun, and has not ended with all its messages complete */
    /* A run ended with a message or a backend collective that may still be using its buffer. */
    bool broke_off;
    const lc_message_t *failed;
    lc_sender_t sender;
} lc_schedule_t;

/* Forgets the steps. The messages and the scratch memory are kept for the next steps to reuse. */
static inline void lc_schedule_clear(lc_schedule_t *schedule)
{
    schedule->steps.count = schedule->messages_used = schedule->buffers_used = 0;
    schedule->out_of_memory = schedule->packed = false;
}

/* Withdraws any messages in flight and frees all memory, after which the schedule may be built again. If the backend
 * may still use a buffer, it returns false and leaks the scratch memory. */
bool lc_schedule_release(lc_schedule_t *schedule);

/* Returns memory that lasts until the schedule is cleared. If there is none, it returns NULL and sets out_of_memory. */
void *lc_scratch(lc_schedule_t *schedule, size_t count, size_t item_bytes);

/* Messages are started in order, and are complete after the next wait. Two ranks must add the messages that go from one
 * to the other in the same order. */
void lc_add_send(lc_schedule_t *schedule, int rank, const void *data, size_t bytes);
void lc_add_recv(lc_schedule_t *schedule, int rank, void *data, size_t bytes);
void lc_add_wait(lc_schedule_t *schedule);

/* A plain copy adds no step if `to` is `from`. */
void lc_add_copy(lc_schedule_t *schedule, void *to, const void *from, size_t bytes);
void lc_add_strided_copy(lc_schedule_t *schedule, void *to, ptrdiff_t to_stride, const void *from,
                         ptrdiff_t from_stride, size_t bytes, size_t count);

/* As lc_combine_tree. `parts` and `reducer` must last as long as the steps. */
void lc_add_combine(lc_schedule_t *schedule, const lc_reducer_t *reducer, char *out, const char *const *parts,
                    int count, size_t bytes);

/* The same for two arrays. */
void lc_add_combine_two(lc_schedule_t *schedule, const lc_reducer_t *reducer, char *out, const char *left,
                        const char *right, size_t bytes);

void lc_add_shm(lc_schedule_t *schedule, lc_shm_collective_t *shm, const lc_operation_t *operation);
void lc_add_native(lc_schedule_t *schedule, comm_channel_t *channel, const comm_backend_collective_t *what);

/* Comes before each run that lc_schedule_advance drives. */
void lc_schedule_rewind(lc_schedule_t *schedule);

/* Takes steps until one would have to wait. Returns true once the run has ended, in success or failure. */
bool lc_schedule_advance(lc_schedule_t *schedule);

/* The status of a run that has ended. After a message of the wrong length the run goes on, so that the other ranks
 * finish too. After any other failure the messages are withdrawn, and the schedule can't run again. */
int lc_schedule_result(lc_schedule_t *schedule, const char *call);

/* A whole run, blocking. */
int lc_schedule_run(lc_schedule_t *schedule, const char *call);

#endif
