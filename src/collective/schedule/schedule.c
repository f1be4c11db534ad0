#include "collective/schedule/schedule.h"

#include "base/copy.h"
#include "bootstrap/native.h"

#include <stdlib.h>
#include <string.h>

enum { MUCH_MEMORY = 64 << 20 }; /* larger scratch buffers are not kept between blocking calls */

typedef enum { STEP_MESSAGE, STEP_WAIT, STEP_COPY, STEP_COMBINE, STEP_BOARD, STEP_NATIVE } step_kind_t;

typedef struct {
    step_kind_t kind;
    char *to; /* a message's data, on either end */
    size_t bytes, count;
    union {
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
            lc_board_t *board;
            const lc_operation_t *operation;
        } board;
        struct {
            comm_channel_t *channel;
            const comm_backend_collective_t *what;
        } native;
    };
} step_t;

typedef struct {
    void *data;
    size_t bytes;
} buffer_t;

/* Allocated one by one, since a message can't move. It stays initialised for as long as its peer is the same. */
typedef struct {
    lc_message_t message;
    bool ready;
    unsigned flags;
    int rank;
} kept_message_t;

static bool grow(lc_vector_t *vector, size_t item_bytes)
{
    size_t capacity = vector->capacity ? 2 * vector->capacity : 8;
    void *items = realloc(vector->items, capacity * item_bytes);
    if (items) {
        vector->items = items;
        vector->capacity = capacity;
    }
    return items != NULL;
}

static inline void *append(lc_schedule_t *schedule, lc_vector_t *vector, size_t item_bytes)
{
    if (vector->count == vector->capacity && !grow(vector, item_bytes))
        schedule->out_of_memory = true;
    return schedule->out_of_memory ? NULL : (char *)vector->items + vector->count++ * item_bytes;
}

static kept_message_t *message_at(const lc_schedule_t *schedule, size_t index)
{
    return ((kept_message_t **)schedule->messages.items)[index];
}

static void retire(kept_message_t *kept)
{
    if (kept->ready)
        lc_message_destroy(&kept->message);
    kept->ready = false;
}

static void withdraw_messages(lc_schedule_t *schedule)
{
    for (size_t i = 0; i < schedule->messages.count; i++)
        retire(message_at(schedule, i));
}

void lc_schedule_release(lc_schedule_t *schedule)
{
    withdraw_messages(schedule);
    for (size_t i = 0; i < schedule->messages.count; i++)
        free(message_at(schedule, i));
    for (size_t i = 0; i < schedule->buffers.count; i++)
        free(((buffer_t *)schedule->buffers.items)[i].data);
    free(schedule->steps.items);
    free(schedule->messages.items);
    free(schedule->buffers.items);
    schedule->steps = schedule->messages = schedule->buffers = (lc_vector_t){0};
    schedule->holds_much = false;
    lc_schedule_clear(schedule);
}

void *lc_scratch(lc_schedule_t *schedule, size_t count, size_t item_bytes)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX)
        schedule->out_of_memory = true;
    if (schedule->buffers_used == schedule->buffers.count) {
        buffer_t *added = append(schedule, &schedule->buffers, sizeof *added);
        if (added)
            *added = (buffer_t){0};
    }
    if (schedule->out_of_memory)
        return NULL;

    buffer_t *buffer = (buffer_t *)schedule->buffers.items + schedule->buffers_used++;
    if (!buffer->data || buffer->bytes < bytes) {
        free(buffer->data);
        /* Zeroed, since padding is sent too. */
        *buffer = (buffer_t){calloc(bytes ? bytes : 1, 1), bytes};
        schedule->out_of_memory = !buffer->data;
        schedule->holds_much |= bytes > MUCH_MEMORY;
    }
    return buffer->data;
}

static inline step_t *add_step(lc_schedule_t *schedule, step_kind_t kind, void *to, size_t bytes, size_t count)
{
    step_t *step = append(schedule, &schedule->steps, sizeof *step);
    if (step) {
        step->kind = kind;
        step->to = to;
        step->bytes = bytes;
        step->count = count;
    }
    return step;
}

static bool add_kept_message(lc_schedule_t *schedule)
{
    kept_message_t *kept = calloc(1, sizeof *kept);
    schedule->out_of_memory |= !kept;
    kept_message_t **entry = append(schedule, &schedule->messages, sizeof(kept_message_t *));
    if (entry)
        *entry = kept;
    else
        free(kept);
    return entry != NULL;
}

static void add_message(lc_schedule_t *schedule, unsigned flags, int rank, void *data, size_t bytes)
{
    if (schedule->messages_used == schedule->messages.count && !add_kept_message(schedule))
        return;
    kept_message_t *kept = message_at(schedule, schedule->messages_used++);
    if (!kept->ready || kept->flags != flags || kept->rank != rank) {
        retire(kept);
        lc_message_init(&kept->message, schedule->comm, flags, rank, schedule->space, schedule->tag, schedule->label);
        kept->ready = true;
        kept->flags = flags;
        kept->rank = rank;
    }
    kept->message.label = schedule->label;
    add_step(schedule, STEP_MESSAGE, data, bytes, 1);
}

void lc_add_send(lc_schedule_t *schedule, int rank, const void *data, size_t bytes)
{
    add_message(schedule, LC_SEND, rank, (void *)data, bytes);
}

void lc_add_recv(lc_schedule_t *schedule, int rank, void *data, size_t bytes)
{
    add_message(schedule, LC_RECV, rank, data, bytes);
}

void lc_add_wait(lc_schedule_t *schedule)
{
    add_step(schedule, STEP_WAIT, NULL, 0, 0);
}

void lc_add_strided_copy(lc_schedule_t *schedule, void *to, ptrdiff_t to_stride, const void *from,
                         ptrdiff_t from_stride, size_t bytes, size_t count)
{
    step_t *step = bytes && count ? add_step(schedule, STEP_COPY, to, bytes, count) : NULL;
    if (step) {
        step->copy.from = from;
        step->copy.to_stride = to_stride;
        step->copy.from_stride = from_stride;
    }
}

void lc_add_copy(lc_schedule_t *schedule, void *to, const void *from, size_t bytes)
{
    if (to != from)
        lc_add_strided_copy(schedule, to, 0, from, 0, bytes, 1);
}

void lc_add_combine(lc_schedule_t *schedule, const lc_reducer_t *reducer, char *out, const char *const *parts,
                    int count, size_t bytes)
{
    char *scratch = lc_scratch(schedule, (size_t)lc_combine_scratch(reducer, count), bytes);
    step_t *step = add_step(schedule, STEP_COMBINE, out, bytes, (size_t)count);
    if (step) {
        step->combine.reducer = reducer;
        step->combine.parts = parts;
        step->combine.scratch = scratch;
    }
}

static const void *keep(lc_schedule_t *schedule, const void *data, size_t bytes)
{
    void *copy = lc_scratch(schedule, 1, bytes);
    return copy ? memcpy(copy, data, bytes) : NULL;
}

void lc_add_board(lc_schedule_t *schedule, lc_board_t *board, const lc_operation_t *operation)
{
    step_t *step = add_step(schedule, STEP_BOARD, NULL, 0, 0);
    if (step) {
        step->board.board = board;
        step->board.operation = keep(schedule, operation, sizeof *operation);
    }
}

void lc_add_native(lc_schedule_t *schedule, comm_channel_t *channel, const comm_backend_collective_t *what)
{
    step_t *step = add_step(schedule, STEP_NATIVE, NULL, 0, 0);
    if (step) {
        step->native.channel = channel;
        step->native.what = keep(schedule, what, sizeof *what);
    }
}

/* Whether all started messages are done. A failure that the schedule can't outlive skips its remaining steps. */
static bool settle(lc_schedule_t *schedule)
{
    for (; schedule->settled < schedule->started; schedule->settled++) {
        const lc_message_t *message = &message_at(schedule, schedule->settled)->message;
        if (!lc_message_done(message))
            return false;
        if (message->status == COMM_OK)
            continue;
        schedule->failed = message;
        if (message->status != COMM_ERR_LENGTH) {
            schedule->next_step = schedule->steps.count - 1;
            break;
        }
    }
    return true;
}

static const step_t *next_step(const lc_schedule_t *schedule)
{
    return (const step_t *)schedule->steps.items + schedule->next_step;
}

/* A recording has all receives at the start. A replayed send may wait for its receive, where the real one was buffered
 * and so didn't need the peer to reach that step. */
static void observe_step(lc_schedule_t *schedule, const lc_message_t *message)
{
    const step_t *steps = schedule->steps.items;
    for (size_t i = 0, index = 0; schedule->started == 1 && i < schedule->steps.count; i++) {
        if (steps[i].kind != STEP_MESSAGE)
            continue;
        const kept_message_t *kept = message_at(schedule, index++);
        if (!(kept->flags & LC_SEND))
            lc_observe_step(&schedule->sender, &kept->message, steps[i].bytes);
    }
    if (message->flags & LC_SEND)
        lc_observe_step(&schedule->sender, message, message->bytes);
}

static inline void start_message(lc_schedule_t *schedule, const step_t *step)
{
    lc_message_t *message = &message_at(schedule, schedule->started++)->message;
    lc_message_start(message, comm_contiguous(step->to, step->bytes));
    if (LC_OBSERVING(schedule->comm) && schedule->space == LC_SPACE_DECLARED)
        observe_step(schedule, message);
}

bool lc_schedule_advance(lc_schedule_t *schedule)
{
    for (; schedule->next_step < schedule->steps.count; schedule->next_step++) {
        const step_t *step = next_step(schedule);
        if (step->kind == STEP_MESSAGE)
            start_message(schedule, step);
        else if (step->kind == STEP_COPY && step->count == 1)
            memcpy(step->to, step->copy.from, step->bytes);
        else if (step->kind == STEP_COPY)
            lc_copy_blocks(step->to, step->copy.to_stride, step->copy.from, step->copy.from_stride, step->bytes,
                           step->count);
        else if (step->kind == STEP_COMBINE)
            lc_combine_tree(step->combine.reducer, step->to, step->combine.parts, (int)step->count, step->bytes,
                            step->combine.scratch);
        else if (step->kind != STEP_WAIT || !settle(schedule))
            return false;
    }
    return true;
}

int lc_schedule_result(lc_schedule_t *schedule, const char *call)
{
    if (!schedule->failed)
        return COMM_OK;
    int status = lc_message_report(schedule->failed, call);
    if (status != COMM_ERR_LENGTH)
        withdraw_messages(schedule);
    return status;
}

/* Blocks on the step at which lc_schedule_advance stopped. */
static int await_step(lc_schedule_t *schedule, const char *call)
{
    const step_t *step = next_step(schedule);
    if (step->kind == STEP_WAIT) {
        const lc_message_t *message = &message_at(schedule, schedule->settled)->message;
        lc_waiter_t waiter = lc_waiter(schedule->comm, call);
        while (!lc_message_done(message))
            COMM_TRY(lc_wait_step(&waiter));
        return COMM_OK;
    }
    schedule->next_step++;
    if (step->kind == STEP_BOARD)
        return lc_board_run(step->board.board, call, step->board.operation);
    return lc_native_run(schedule->comm, call, step->native.channel, step->native.what);
}

int lc_schedule_run(lc_schedule_t *schedule, const char *call)
{
    if (schedule->out_of_memory)
        return lc_out_of_memory(schedule->comm, call);
    lc_schedule_rewind(schedule);
    while (!lc_schedule_advance(schedule)) {
        int status = await_step(schedule, call);
        if (status != COMM_OK) {
            withdraw_messages(schedule);
            return status;
        }
    }
    return lc_schedule_result(schedule, call);
}
