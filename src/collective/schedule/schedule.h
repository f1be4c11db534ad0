/* A schedule: one rank's steps in a collective, and the memory that they use. All of it is kept from one use to the
 * next, so that a repeated call allocates nothing. */
#ifndef LC_SCHEDULE_H
#define LC_SCHEDULE_H

#include "collective/schedule/shm_collective.h"
#include "core/observe.h"

typedef struct {
    void *items;
    size_t count, capacity;
} lc_vector_t;

typedef struct {
    comm_t *comm;
    lc_space_t space;
    uint32_t tag;
    const char *label;
    bool may_block;     /* steps on the board and in the backend are allowed */
    bool out_of_memory; /* while it was built; adding steps then does nothing */
    bool holds_much;

    lc_vector_t steps, messages, buffers;
    size_t messages_used, buffers_used;

    size_t next_step, started, settled;
    const lc_message_t *failed;
    lc_sender_t sender;
} lc_schedule_t;

/* Forgets the steps and the contents of the scratch memory. */
static inline void lc_schedule_clear(lc_schedule_t *schedule)
{
    schedule->steps.count = schedule->messages_used = schedule->buffers_used = 0;
    schedule->out_of_memory = false;
}

/* Withdraws the messages and frees all memory. The schedule may be built again. */
void lc_schedule_release(lc_schedule_t *schedule);

/* Memory until the schedule is cleared, or NULL, which is remembered. */
void *lc_scratch(lc_schedule_t *schedule, size_t count, size_t item_bytes);

/* Messages are started in order, and are complete after the next wait. Both ends of a pair add theirs in one order. */
void lc_add_send(lc_schedule_t *schedule, int rank, const void *data, size_t bytes);
void lc_add_recv(lc_schedule_t *schedule, int rank, void *data, size_t bytes);
void lc_add_wait(lc_schedule_t *schedule);

/* Nothing is copied onto itself. */
void lc_add_copy(lc_schedule_t *schedule, void *to, const void *from, size_t bytes);
void lc_add_strided_copy(lc_schedule_t *schedule, void *to, ptrdiff_t to_stride, const void *from,
                         ptrdiff_t from_stride, size_t bytes, size_t count);

/* As lc_combine_tree. `parts` and `reducer` must last as long as the steps. */
void lc_add_combine(lc_schedule_t *schedule, const lc_reducer_t *reducer, char *out, const char *const *parts,
                    int count, size_t bytes);

void lc_add_board(lc_schedule_t *schedule, lc_board_t *board, const lc_operation_t *operation);
void lc_add_native(lc_schedule_t *schedule, comm_channel_t *channel, const comm_backend_collective_t *what);

static inline void lc_schedule_rewind(lc_schedule_t *schedule)
{
    schedule->next_step = schedule->started = schedule->settled = 0;
    schedule->failed = NULL;
}

/* Takes the steps that need no waiting, and tells whether the schedule is over, well or badly. */
bool lc_schedule_advance(lc_schedule_t *schedule);

/* The outcome of a schedule that is over. A message of the wrong length doesn't cut it short, so that the other ranks
 * finish too; after any other failure its messages are withdrawn, and it can't run again. */
int lc_schedule_result(lc_schedule_t *schedule, const char *call);

/* From the first step to the result. */
int lc_schedule_run(lc_schedule_t *schedule, const char *call);

#endif
