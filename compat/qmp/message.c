/* A QMP message is one latcomm request. Its queue is the tag, and latcomm matches each tag in the order of the starts.
 *
 * A receive may be longer than its send, so within a host latcomm can't accept a message over COMM_SHM_MESSAGE_LIMIT
 * while the receiver sits in one of the program's own MPI calls. Such a send goes from a copy. If it makes no headway,
 * the program's wait returns and the copy is left to finish alone. */
#include "message.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

#define MILLISECOND INT64_C(1000000)

enum { MOST_BYTES_LEFT = 1 << 30, PATIENCE_MILLISECONDS = 50, POLLS_BETWEEN_RESTS = 256 };

static lc_qmp_message_t *owned;
static lc_qmp_message_t *left; /* started, and no longer any handle's */
static size_t bytes_left;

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

static bool needs_copy(const lc_qmp_message_t *message, size_t bytes)
{
    comm_route_t route;
    return bytes > COMM_SHM_MESSAGE_LIMIT && bytes <= MOST_BYTES_LEFT && message->is_send &&
           comm_route(message->comm->messages, message->peer, 0, &route) == COMM_OK && route.kind == COMM_ROUTE_SHM;
}

/* A program may declare a message at NULL and give it an address later. No start gets as far as the stand-in. */
static void *address_of(lc_qmp_message_t *message)
{
    return message->base ? message->base + message->offset : (char *)message;
}

bool lc_qmp_message_declare(const char *call, lc_qmp_message_t *message, QMP_msgmem_t memory)
{
    const lc_qmp_run_t *run = memory->runs;
    message->started = false;
    message->may_be_left = needs_copy(message, memory->bytes) && !comm_cuda_is_device_memory(memory->base);
    message->base = memory->base;
    message->offset = run->offset;
    message->is_empty = !memory->bytes;
    message->memory = NULL;
    message->staging = NULL;
    comm_buffer_t buffer = comm_strided(address_of(message), run->block, run->count, run->stride);
    if (memory->run_count > 1 || message->may_be_left) {
        if (!(message->staging = lc_qmp_allocate(call, memory->bytes)))
            return false;
        message->memory = memory;
        memory->users++;
        buffer = comm_contiguous(message->staging, memory->bytes);
    }
    comm_t *comm = message->comm->messages;
    if (message->is_send) {
        lc_qmp_check(call, comm_declare_send(comm, buffer, message->peer, message->queue, &message->request));
    } else {
        lc_qmp_check(call, comm_declare_recv(comm, buffer, message->peer, message->queue, &message->request));
        lc_qmp_check(call, comm_request_allow_short(message->request));
    }
    message->comm->users++;
    link_into(&owned, message);
    return true;
}

void lc_qmp_message_rebind(const char *call, lc_qmp_message_t *message, void *base)
{
    if (message->started)
        lc_qmp_die(call, "the handle is started; wait for it first");
    message->base = base;
    if (!message->staging)
        lc_qmp_check(call, comm_request_rebind(message->request, address_of(message)));
}

static void release(lc_qmp_message_t *message)
{
    unlink_message(message);
    /* At QMP's end it may still be started; comm_finalize then reports it and withdraws it from its buffer. */
    if (comm_request_free(message->request) == COMM_OK)
        free(message->staging);
    message->request = NULL;
    message->started = false;
    if (message->memory)
        QMP_free_msgmem(message->memory);
    lc_qmp_comm_release(message->comm);
}

/* Only latcomm can touch device memory, so each run is copied as a message from this node to itself. */
static void copy_on_device(const char *call, const lc_qmp_message_t *message, size_t bytes)
{
    comm_t *comm = message->comm->messages;
    char *dense = message->staging;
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

/* Between the program's memory and `staging`, in the direction that the message goes. */
static void copy_staged(const char *call, const lc_qmp_message_t *message, size_t bytes)
{
    QMP_msgmem_t memory = message->memory;
    if (comm_cuda_is_device_memory(message->base + memory->runs->offset))
        copy_on_device(call, message, bytes);
    else if (message->is_send)
        lc_qmp_gather(message->staging, message->base, memory->runs, memory->run_count);
    else
        lc_qmp_scatter(message->base, memory->runs, message->staging, bytes);
}

static void finish(const char *call, lc_qmp_message_t *message)
{
    message->started = false;
    if (message->staging && !message->is_send) {
        size_t bytes = 0;
        lc_qmp_check(call, comm_request_received(message->request, &bytes));
        copy_staged(call, message, bytes);
    }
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

static size_t staged_bytes(const lc_qmp_message_t *message)
{
    return message->staging ? message->memory->bytes : 0;
}

static void leave(const char *call, lc_qmp_message_t *message)
{
    lc_qmp_message_t *heir = malloc(sizeof *heir);
    if (!heir)
        lc_qmp_die(call, "out of memory");
    unlink_message(message);
    *heir = *message;
    link_into(&left, heir);
    bytes_left += staged_bytes(heir);
}

static void tend_those_left(const char *call)
{
    for (lc_qmp_message_t *message = left, *next = NULL; message; message = next) {
        next = message->next;
        if (is_done(call, message)) {
            bytes_left -= staged_bytes(message);
            release(message);
            free(message);
        }
    }
}

void lc_qmp_message_free(const char *call, lc_qmp_message_t *message)
{
    if (!message->request)
        return;
    if (is_done(call, message))
        release(message);
    else
        leave(call, message);
}

void lc_qmp_message_start(const char *call, lc_qmp_message_t *message)
{
    if (message->started)
        lc_qmp_die(call, "the handle is already started; wait for it first");
    if (!message->base && !message->is_empty)
        lc_qmp_die(call, "the message's address is NULL");
    if (message->staging && message->is_send && message->request)
        copy_staged(call, message, message->memory->bytes);
    lc_qmp_check(call, comm_start(message->request));
    message->started = true;
    message->awaited_since = 0;
    if (left)
        tend_those_left(call);
}

/* Time that the program spent computing since the start says nothing about the receiver. */
static bool is_stalled(lc_qmp_message_t *message)
{
    int64_t now = lc_qmp_now();
    if (!message->awaited_since)
        message->awaited_since = now;
    return now - message->awaited_since >= PATIENCE_MILLISECONDS * MILLISECOND;
}

bool lc_qmp_message_test(const char *call, lc_qmp_message_t *message)
{
    if (left)
        tend_those_left(call);
    if (is_done(call, message))
        return true;
    if (!message->may_be_left || !is_stalled(message) || bytes_left + staged_bytes(message) > MOST_BYTES_LEFT)
        return false;
    char *base = message->base;
    leave(call, message);
    if (!lc_qmp_message_declare(call, message, message->memory))
        lc_qmp_die(call, "out of memory");
    message->base = base;
    return true;
}

/* comm_test has no time limit, so a wait that has polled past COMM_TIMEOUT goes on in comm_wait, for its report. */
static bool is_overdue(int64_t nanoseconds)
{
    const char *text = getenv("COMM_TIMEOUT");
    double seconds = text ? strtod(text, NULL) : 0;
    return seconds > 0 && (double)nanoseconds / 1e9 > seconds;
}

/* Lets other threads in between tests. */
static bool poll_until_done(const char *call, lc_qmp_message_t *message)
{
    int64_t began = 0;
    for (unsigned polls = 1; !lc_qmp_message_test(call, message); polls++) {
        if (polls % POLLS_BETWEEN_RESTS)
            continue;
        int64_t now = lc_qmp_now();
        began = began ? began : now;
        if (is_overdue(now - began))
            return false;
        lc_qmp_unlock();
        if (now - began < MILLISECOND / 4)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
        lc_qmp_lock();
    }
    return true;
}

void lc_qmp_message_wait(const char *call, lc_qmp_message_t *message)
{
    if (!message->started || ((lc_qmp.threaded || message->may_be_left) && poll_until_done(call, message)))
        return;
    lc_qmp_check(call, comm_wait(message->request));
    finish(call, message);
    if (left)
        tend_those_left(call);
}

static void end_message(lc_qmp_message_t *message, bool must_arrive)
{
    const char *call = "QMP_finalize_msg_passing";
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
    for (lc_qmp_message_t *message = left, *next = NULL; message; message = next) {
        next = message->next;
        end_message(message, message->is_send);
        free(message);
    }
    bytes_left = 0;
}
