/* A QMP message is one latcomm request. Its QMP queue (see message.h) becomes the tag, and latcomm matches the messages
 * of each tag in the order of their starts.
 *
 * A message is "detached" when it stays in flight without belonging to a handle. That happens if the program frees a
 * started handle.
 *
 * It also happens to some large sends within a host, whose wait must return even while the receiver is blocked in one
 * of the program's own MPI calls. A QMP receive may be longer than its send. For such a receive, latcomm can't complete
 * a send of over COMM_SHM_MESSAGE_LIMIT bytes without the receiver's help, unless shared memory can hold the message.
 * So such a send goes from a copy of its buffer. latcomm makes the copy if the buffer is in shared memory, and this
 * file makes it otherwise. If the send is still incomplete after a short wait, it is detached and the program's wait
 * returns. */
#include "message.h"

#include <stdlib.h>

#define DETACH_AFTER (50 * LC_QMP_MILLISECOND)
#define STUCK_AFTER (2000 * LC_QMP_MILLISECOND)

enum { MOST_DETACHED_BYTES = 1 << 30 };

static lc_qmp_message_t *owned; /* the messages that still belong to a handle */
static lc_qmp_message_t *detached;
static size_t detached_bytes; /* the total size of the detached messages' copies */

static void link_into(lc_qmp_message_t **list, lc_qmp_message_t *message)
{
    message->previous = list;
    message->next = *list;
    if (*list)
        (*list)->previous = &message->next;
    *list = message;
}

static void unlink_message(lc_qmp_message_t *message)
{
    *message->previous = message->next;
    if (message->next)
        message->next->previous = message->previous;
}

static void move_message(lc_qmp_message_t *to, lc_qmp_message_t *from, lc_qmp_message_t **list)
{
    unlink_message(from);
    *to = *from;
    link_into(list, to);
}

static bool is_large_send_on_host(const lc_qmp_message_t *message, size_t bytes)
{
    comm_route_t route;
    return bytes > COMM_SHM_MESSAGE_LIMIT && bytes <= MOST_DETACHED_BYTES && message->is_send &&
           comm_route(message->comm->inner, message->peer, 0, &route) == COMM_OK && route.kind == COMM_ROUTE_SHM;
}

static bool goes_through_shared_memory(const lc_qmp_message_t *message)
{
    comm_route_t route;
    return comm_request_route(message->request, &route) == COMM_OK && route.kind == COMM_ROUTE_SHM;
}

/* Returns the buffer address to give latcomm for this message. There is none yet if the message travels through a copy,
 * or if the program declared it at NULL in order to set the address later. latcomm refuses NULL, so it then gets a
 * placeholder, which is replaced before any start. */
static void *address_of(lc_qmp_message_t *message)
{
    return message->base && !message->is_staged ? message->base + message->offset : (char *)message;
}

static inline void declare_request(const char *call, lc_qmp_message_t *message, comm_buffer_t buffer)
{
    comm_t *comm = message->comm->inner;
    if (message->is_send) {
        lc_qmp_check(call, comm_declare_send(comm, buffer, message->peer, message->queue, &message->request));
    } else {
        lc_qmp_check(call, comm_declare_recv(comm, buffer, message->peer, message->queue, &message->request));
        lc_qmp_check(call, comm_request_allow_short(message->request));
    }
}

static __attribute__((noinline)) void stage_if_needed(const char *call, lc_qmp_message_t *message, QMP_msgmem_t memory)
{
    bool is_large = is_large_send_on_host(message, memory->bytes), is_scattered = memory->run_count > 1;
    if (!is_large && !is_scattered)
        return;
    message->memory = memory;
    memory->users++;
    message->may_detach = is_large && !comm_cuda_is_device_memory(message->base);
    message->is_staged =
        is_scattered || (message->may_detach && (!message->base || !goes_through_shared_memory(message)));
    if (!message->is_staged)
        return;
    lc_qmp_staging_expect(memory->bytes, true);
    comm_request_free(message->request);
    declare_request(call, message, comm_contiguous(address_of(message), memory->bytes));
}

static inline void declare_at(const char *call, lc_qmp_message_t *message, QMP_msgmem_t memory, char *base)
{
    const lc_qmp_run_t *run = memory->runs;
    message->started = message->is_staged = message->may_detach = false;
    message->base = base;
    message->offset = run->offset;
    message->is_empty = !memory->bytes;
    message->memory = NULL;
    message->staging = NULL;
    message->request = NULL;
    if (memory->run_count == 1)
        declare_request(call, message, comm_strided(address_of(message), run->block, run->count, run->stride));
    if (memory->run_count > 1 || memory->bytes > COMM_SHM_MESSAGE_LIMIT)
        stage_if_needed(call, message, memory);
    message->comm->users++;
    link_into(&owned, message);
}

void lc_qmp_message_declare(const char *call, lc_qmp_message_t *message, QMP_msgmem_t memory)
{
    declare_at(call, message, memory, memory->base);
}

static inline void release(lc_qmp_message_t *message)
{
    unlink_message(message);
    /* At QMP's end the request may still be started. comm_finalize then reports and cancels it, so its buffer must not
     * be freed here. */
    if (comm_request_free(message->request) == COMM_OK && message->staging)
        lc_qmp_staging_give(message->staging);
    message->request = NULL;
    message->started = false;
    if (message->is_staged)
        lc_qmp_staging_expect(message->memory->bytes, false);
    if (message->memory)
        QMP_free_msgmem(message->memory);
    lc_qmp_comm_release(message->comm);
}

/* A large message is declared anew at its new address, since the address decides whether a send needs a copy. */
void lc_qmp_message_rebind(const char *call, lc_qmp_message_t *message, void *base)
{
    if (message->started)
        lc_qmp_die(call, "the handle is started; wait for it first");
    message->base = base;
    if (!message->memory) {
        lc_qmp_check(call, comm_request_rebind(message->request, address_of(message)));
    } else if (message->request && message->memory->run_count == 1) {
        lc_qmp_message_t old;
        move_message(&old, message, &owned);
        declare_at(call, message, old.memory, base);
        release(&old);
    }
}

/* Packs or unpacks `bytes` of a message whose buffer is device memory. libqmp makes no CUDA calls of its own, so it has
 * latcomm copy each run of blocks, as a message from this node to itself. */
static void copy_on_device(const char *call, const lc_qmp_message_t *message, size_t bytes)
{
    comm_t *comm = message->comm->inner;
    char *dense = message->staging->data;
    for (const lc_qmp_run_t *run = message->memory->runs; bytes; run++) {
        size_t part = run->block * run->count < bytes ? run->block * run->count : bytes;
        comm_buffer_t spread = comm_strided(message->base + run->offset, run->block, run->count, run->stride);
        comm_buffer_t packed = comm_contiguous(dense, part);
        comm_request_t *ends[2];
        lc_qmp_check(
            call, comm_declare_recv(comm, message->is_send ? packed : spread, comm_rank(comm), LOCAL_COPY, &ends[0]));
        lc_qmp_check(
            call, comm_declare_send(comm, message->is_send ? spread : packed, comm_rank(comm), LOCAL_COPY, &ends[1]));
        lc_qmp_check(call, comm_request_allow_short(ends[0]));
        for (int i = 0; i < 2; i++)
            lc_qmp_check(call, comm_start(ends[i]));
        for (int i = 0; i < 2; i++) {
            lc_qmp_check(call, comm_wait(ends[i]));
            comm_request_free(ends[i]);
        }
        dense += part;
        bytes -= part;
    }
}

/* Packs a send into `staging`, or unpacks a receive from it. */
static void copy_staged(const char *call, const lc_qmp_message_t *message, size_t bytes)
{
    QMP_msgmem_t memory = message->memory;
    if (comm_cuda_is_device_memory(message->base + memory->runs->offset))
        copy_on_device(call, message, bytes);
    else if (message->is_send)
        lc_qmp_gather(message->staging->data, message->base, memory->runs, memory->run_count);
    else
        lc_qmp_scatter(message->base, memory->runs, message->staging->data, bytes);
}

static void finish(const char *call, lc_qmp_message_t *message)
{
    message->started = false;
    if (!message->staging)
        return;
    if (!message->is_send) {
        size_t bytes = 0;
        lc_qmp_check(call, comm_request_received(message->request, &bytes));
        copy_staged(call, message, bytes);
    }
    lc_qmp_staging_give(message->staging);
    message->staging = NULL;
}

static bool is_done(const char *call, lc_qmp_message_t *message)
{
    bool done = true;
    if (message->started) {
        lc_qmp_check(call, comm_test(message->request, &done));
        if (done)
            finish(call, message);
    }
    return done;
}

static size_t copied_bytes(const lc_qmp_message_t *message)
{
    return message->is_staged || message->may_detach ? message->memory->bytes : 0;
}

static void detach(const char *call, lc_qmp_message_t *message)
{
    lc_qmp_message_t *copy = malloc(sizeof *copy);
    if (!copy)
        lc_qmp_die(call, "out of memory");
    move_message(copy, message, &detached);
    detached_bytes += copied_bytes(copy);
}

static void free_completed_detached(const char *call)
{
    for (lc_qmp_message_t *message = detached, *next = NULL; message; message = next) {
        next = message->next;
        if (is_done(call, message)) {
            detached_bytes -= copied_bytes(message);
            release(message);
            free(message);
        }
    }
}

/* Stops checking mode from reading a send's buffer again. QUDA never waits for some sends: it learns from a barrier
 * that they have arrived, and then frees their buffers. */
static void forget_buffer(const char *call, const lc_qmp_message_t *message)
{
    if (message->started && message->is_send)
        lc_qmp_check(call, comm_request_skip_buffer_check(message->request));
}

/* Returns whether a send has been waited for so long that it should be detached. The time counts from the first test
 * that found it incomplete, since time spent computing after the start says nothing about the receiver. */
static bool is_stalled(lc_qmp_message_t *message)
{
    int64_t now = lc_qmp_now();
    if (!message->awaited_since)
        message->awaited_since = now;
    return now - message->awaited_since >= DETACH_AFTER;
}

static bool lends_buffer(const lc_qmp_message_t *message)
{
    return message->is_send && !message->is_staged && goes_through_shared_memory(message);
}

/* Frees a message that is still started, and detaches it if it is incomplete. If it is a send whose receiver may be
 * reading the program's buffer directly, this first waits a short time, since the program is likely to free that buffer
 * next. Such a send completes or is copied within moments even without its receiver, unless shared memory is full. */
static __attribute__((noinline)) void free_started(const char *call, lc_qmp_message_t *message)
{
    forget_buffer(call, message);
    while (!is_done(call, message))
        if (!lends_buffer(message) || is_stalled(message)) {
            detach(call, message);
            return;
        }
    release(message);
}

void lc_qmp_message_free(const char *call, lc_qmp_message_t *message)
{
    if (message->started)
        free_started(call, message);
    else if (message->request)
        release(message);
}

void lc_qmp_message_start(const char *call, lc_qmp_message_t *message)
{
    if (message->started)
        lc_qmp_die(call, "the handle is already started; wait for it first");
    if (!message->base && !message->is_empty)
        lc_qmp_die(call, "the message's address is NULL");
    if (message->is_staged && message->request) {
        message->staging = lc_qmp_staging_take(call, message->memory->bytes);
        lc_qmp_check(call, comm_request_rebind(message->request, message->staging->data));
        if (message->is_send)
            copy_staged(call, message, message->memory->bytes);
    }
    lc_qmp_check(call, comm_start(message->request));
    message->started = true;
    message->awaited_since = 0;
    if (detached)
        free_completed_detached(call);
}

static bool can_detach(const lc_qmp_message_t *message)
{
    return message->may_detach && detached_bytes + copied_bytes(message) <= MOST_DETACHED_BYTES;
}

bool lc_qmp_message_test(const char *call, lc_qmp_message_t *message)
{
    if (detached)
        free_completed_detached(call);
    if (is_done(call, message))
        return true;
    if (!can_detach(message) || !is_stalled(message) || lends_buffer(message))
        return false;
    forget_buffer(call, message);
    detach(call, message);
    declare_at(call, message, message->memory, message->base);
    return true;
}

/* Returns whether a send still depends on the program's buffer after so long that shared memory must be too full even
 * for its header. Such a send can't be detached, and is left to comm_wait, which sleeps and reports a hang. */
static bool is_stuck(const lc_qmp_message_t *message)
{
    return message->awaited_since && lc_qmp_now() - message->awaited_since >= STUCK_AFTER && lends_buffer(message);
}

void lc_qmp_message_wait(const char *call, lc_qmp_message_t *message)
{
    while (can_detach(message) && !lc_qmp_message_test(call, message) && !is_stuck(message))
        lc_qmp_let_others_in(0);
    if (!message->started)
        return;
    LC_QMP_WAIT(call, comm_wait(message->request));
    finish(call, message);
    if (detached)
        free_completed_detached(call);
}

static void end_message(lc_qmp_message_t *message, bool must_arrive)
{
    const char *call = "QMP_finalize_msg_passing";
    forget_buffer(call, message);
    if (must_arrive)
        lc_qmp_check(call, comm_wait(message->request));
    else
        is_done(call, message);
    release(message);
}

void lc_qmp_messages_end(void)
{
    while (owned)
        end_message(owned, false);
    for (lc_qmp_message_t *message = detached, *next = NULL; message; message = next) {
        next = message->next;
        end_message(message, message->is_send);
        free(message);
    }
    detached_bytes = 0;
}
