#include "collective/schedule/schedule.h"

#include "base/copy.h"
#include "base/leak.h"
#include "bootstrap/native.h"
#include "core/family.h"
#include "core/wait.h"

#include <stdlib.h>
#include <string.h>

enum { MUCH_MEMORY = 64 << 20 }; /* larger scratch buffers are not kept between blocking calls */

typedef struct {
    void *data;
    size_t bytes;
} buffer_t;

/* A message that a schedule keeps between runs and between builds. Each is allocated by itself, since its address must
 * not change. It is initialised when first started, and keeps the backend's transfer for as long as its peer and
 * direction stay the same. */
typedef struct {
    lc_message_t message;
    bool ready;
    unsigned flags;
    int rank;
} kept_message_t;

static bool grow(lc_growing_array_t *array, size_t item_bytes)
{
    size_t capacity = array->capacity ? 2 * array->capacity : 8;
    void *items = realloc(array->items, capacity * item_bytes);
    if (items) {
        array->items = items;
        array->capacity = capacity;
    }
    return items != NULL;
}

static inline void *append(lc_schedule_t *schedule, lc_growing_array_t *array, size_t item_bytes)
{
    if (array->count == array->capacity && !grow(array, item_bytes))
        schedule->out_of_memory = true;
    return schedule->out_of_memory ? NULL : (char *)array->items + array->count++ * item_bytes;
}

static kept_message_t *message_at(const lc_schedule_t *schedule, size_t index)
{
    return ((kept_message_t **)schedule->messages.items)[index];
}

static void withdraw(kept_message_t *kept)
{
    if (kept->ready)
        lc_message_destroy(&kept->message);
    kept->ready = false;
}

static void withdraw_messages(lc_schedule_t *schedule)
{
    for (size_t i = 0; i < schedule->messages.count; i++) {
        kept_message_t *kept = message_at(schedule, i);
        if (kept->ready && schedule->under_way && (!lc_message_done(&kept->message) || kept->message.status != COMM_OK))
            schedule->broke_off |= lc_message_route(&kept->message, kept->message.bytes).kind == COMM_ROUTE_BACKEND;
        withdraw(kept);
    }
}

bool lc_schedule_release(lc_schedule_t *schedule)
{
    withdraw_messages(schedule);
    for (size_t i = 0; i < schedule->messages.count; i++)
        free(message_at(schedule, i));
    /* With thread ranks, every transfer can be withdrawn. But MPI and QMP may go on using the buffer of a transfer that
     * was given up, so the buffers must then not be freed. */
    bool is_in_use = schedule->broke_off && !lc_has_thread_ranks(schedule->comm);
    for (size_t i = 0; i < schedule->buffers.count; i++) {
        void *data = ((buffer_t *)schedule->buffers.items)[i].data;
        if (is_in_use)
            lc_leak(data);
        else
            free(data);
    }
    free(schedule->steps.items);
    free(schedule->messages.items);
    free(schedule->buffers.items);
    schedule->steps = schedule->messages = schedule->buffers = (lc_growing_array_t){0};
    schedule->holds_much = schedule->under_way = schedule->broke_off = false;
    lc_schedule_clear(schedule);
    return !is_in_use;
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
        /* The memory is zeroed because padding between blocks is sent too. */
        *buffer = (buffer_t){calloc(bytes ? bytes : 1, 1), bytes};
        schedule->out_of_memory = !buffer->data;
        schedule->holds_much |= bytes > MUCH_MEMORY;
    }
    return buffer->data;
}

static inline lc_step_t *add_step(lc_schedule_t *schedule, lc_step_kind_t kind, void *to, size_t bytes, size_t count)
{
    lc_step_t *step = append(schedule, &schedule->steps, sizeof *step);
    if (step) {
        step->kind = kind;
        step->data = to;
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

static bool is_scratch(const lc_schedule_t *schedule, const void *data)
{
    const buffer_t *buffers = schedule->buffers.items;
    for (size_t i = schedule->buffers_used; i-- > 0;)
        if ((uintptr_t)data - (uintptr_t)buffers[i].data < buffers[i].bytes)
            return true;
    return false;
}

static void add_message(lc_schedule_t *schedule, unsigned flags, int rank, void *data, size_t bytes)
{
    if (schedule->packed || is_scratch(schedule, data))
        flags |= LC_LIBRARY_BUFFER;
    if (schedule->messages_used == schedule->messages.count && !add_kept_message(schedule))
        return;
    kept_message_t *kept = message_at(schedule, schedule->messages_used++);
    if (kept->flags != flags || kept->rank != rank)
        withdraw(kept);
    kept->flags = flags;
    kept->rank = rank;
    kept->message.label = schedule->label;
    lc_step_t *step = add_step(schedule, flags & LC_SEND ? LC_STEP_SEND : LC_STEP_RECV, data, bytes, 1);
    if (step)
        step->peer = rank;
}

void lc_add_send(lc_schedule_t *schedule, int rank, const void *data, size_t bytes)
{
    add_message(schedule, LC_SEND, rank, (void *)data, bytes);
}

void lc_add_recv(lc_schedule_t *schedule, int rank, void *data, size_t bytes)
{
    add_message(schedule, schedule->packed ? LC_RECV | LC_ALLOW_SHORT : LC_RECV, rank, data, bytes);
}

void lc_add_wait(lc_schedule_t *schedule)
{
    add_step(schedule, LC_STEP_WAIT, NULL, 0, 0);
}

void lc_add_strided_copy(lc_schedule_t *schedule, void *to, ptrdiff_t to_stride, const void *from,
                         ptrdiff_t from_stride, size_t bytes, size_t count)
{
    lc_step_t *step = bytes && count ? add_step(schedule, LC_STEP_COPY, to, bytes, count) : NULL;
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
    lc_step_t *step = add_step(schedule, LC_STEP_COMBINE, out, bytes, (size_t)count);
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

void lc_add_combine_two(lc_schedule_t *schedule, const lc_reducer_t *reducer, char *out, const char *left,
                        const char *right, size_t bytes)
{
    const char *parts[] = {left, right};
    lc_add_combine(schedule, reducer, out, keep(schedule, (const void *)parts, sizeof parts), 2, bytes);
}

void lc_add_shm(lc_schedule_t *schedule, lc_shm_collective_t *shm, const lc_operation_t *operation)
{
    lc_operation_t marked = *operation;
    marked.packed = schedule->packed;
    lc_step_t *step = add_step(schedule, LC_STEP_SHM, NULL, 0, 0);
    if (step) {
        step->shm.collective = shm;
        step->shm.operation = keep(schedule, &marked, sizeof marked);
    }
}

void lc_add_native(lc_schedule_t *schedule, comm_channel_t *channel, const comm_backend_collective_t *what)
{
    lc_step_t *step = add_step(schedule, LC_STEP_NATIVE, NULL, 0, 0);
    if (step) {
        step->native.channel = channel;
        step->native.what = keep(schedule, what, sizeof *what);
    }
}

void lc_schedule_rewind(lc_schedule_t *schedule)
{
    schedule->next_step = schedule->started = schedule->finished = 0;
    schedule->failed = NULL;
    schedule->under_way = true;
}

/* Returns whether the messages started so far are all done, or one has failed and so ends the run. A message of the
 * wrong length doesn't end the run, because it is safe to go on with the data that did arrive. The exception is packed
 * data, whose stated length could then not be trusted. */
static bool messages_are_done(lc_schedule_t *schedule)
{
    for (; schedule->finished < schedule->started; schedule->finished++) {
        const lc_message_t *message = &message_at(schedule, schedule->finished)->message;
        if (!lc_message_done(message))
            return false;
        if (message->status == COMM_OK)
            continue;
        schedule->failed = message;
        if (message->status != COMM_ERR_LENGTH || schedule->packed) {
            schedule->next_step = schedule->steps.count - 1;
            break;
        }
    }
    return true;
}

static const lc_step_t *next_step(const lc_schedule_t *schedule)
{
    return (const lc_step_t *)schedule->steps.items + schedule->next_step;
}

static lc_message_t *prepared_message(const lc_schedule_t *schedule, size_t index)
{
    kept_message_t *kept = message_at(schedule, index);
    if (!kept->ready) {
        lc_message_init(&kept->message, schedule->comm, kept->flags, kept->rank, schedule->space, schedule->tag,
                        schedule->label);
        kept->ready = true;
    }
    return &kept->message;
}

/* Reports a started message to the statistics and the recording. All of a run's receives are reported together with its
 * first message, as if they were posted then. Otherwise a replay of the recording could hang, because its sends may
 * wait for their receives where the real sends were buffered. A message of packed data is reported at its largest
 * possible size, which both ends know. */
static void observe_step(lc_schedule_t *schedule, const lc_message_t *message, const lc_step_t *step)
{
    const lc_step_t *steps = schedule->steps.items;
    for (size_t i = 0, index = 0; schedule->started == 1 && i < schedule->steps.count; i++) {
        if (steps[i].kind == LC_STEP_RECV)
            lc_hooks(schedule->comm)->step(&schedule->sender, prepared_message(schedule, index), steps[i].bytes);
        index += steps[i].kind == LC_STEP_RECV || steps[i].kind == LC_STEP_SEND;
    }
    if (step->kind == LC_STEP_SEND)
        lc_hooks(schedule->comm)->step(&schedule->sender, message, step->bytes);
}

static inline void start_message(lc_schedule_t *schedule, const lc_step_t *step)
{
    lc_message_t *message = prepared_message(schedule, schedule->started++);
    size_t bytes = schedule->packed && step->kind == LC_STEP_SEND ? lc_packed_bytes(step->data) : step->bytes;
    lc_message_start(message, comm_contiguous(step->data, bytes));
    if (LC_OBSERVING(schedule->comm) && schedule->space == LC_SPACE_DECLARED)
        observe_step(schedule, message, step);
}

bool lc_schedule_advance(lc_schedule_t *schedule)
{
    for (; schedule->next_step < schedule->steps.count; schedule->next_step++) {
        const lc_step_t *step = next_step(schedule);
        if (step->kind == LC_STEP_SEND || step->kind == LC_STEP_RECV)
            start_message(schedule, step);
        else if (step->kind == LC_STEP_COPY && step->count == 1)
            memcpy(step->data, step->copy.from, step->bytes);
        else if (step->kind == LC_STEP_COPY)
            lc_copy_blocks(step->data, step->copy.to_stride, step->copy.from, step->copy.from_stride, step->bytes,
                           step->count);
        else if (step->kind == LC_STEP_COMBINE)
            lc_combine_tree(step->combine.reducer, step->data, step->combine.parts, (int)step->count, step->bytes,
                            step->combine.scratch);
        else if (step->kind != LC_STEP_WAIT || !messages_are_done(schedule))
            return false;
    }
    return true;
}

int lc_schedule_result(lc_schedule_t *schedule, const char *call)
{
    int status = schedule->failed ? lc_message_report(schedule->failed, call) : COMM_OK;
    if (status == COMM_OK || (status == COMM_ERR_LENGTH && !schedule->packed))
        schedule->under_way = false;
    else
        withdraw_messages(schedule);
    return status;
}

/* Blocks on the step at which lc_schedule_advance stopped. */
static int await_step(lc_schedule_t *schedule, const char *call)
{
    const lc_step_t *step = next_step(schedule);
    if (step->kind == LC_STEP_WAIT) {
        const lc_message_t *message = &message_at(schedule, schedule->finished)->message;
        lc_waiter_t waiter = lc_waiter(schedule->comm, call);
        while (!lc_message_done(message))
            COMM_TRY(lc_wait_step(&waiter));
        return COMM_OK;
    }
    schedule->next_step++;
    if (step->kind == LC_STEP_SHM)
        return lc_shm_collective_run(step->shm.collective, call, step->shm.operation);
    int status = lc_native_run(schedule->comm, call, step->native.channel, step->native.what);
    schedule->broke_off |= status != COMM_OK;
    return status;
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
