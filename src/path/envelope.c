/* The path for messages that the backend can't match by a tag. This rank has one ordered connection to each peer, on
 * which every message begins with an envelope that gives its key and size. A short message travels inside its envelope,
 * and a long one follows it in chunks.
 *
 * A backend may buffer any number of short sends, and so use up the memory. So now and then an envelope asks the
 * receiver for a credit, and a sender that gets far ahead before the credit comes has to wait. That can't block a
 * message whose receive is started: the receiver reads the connection up to that message, and so meets and answers the
 * request for a credit on the way. */
#include "base/copy.h"
#include "base/leak.h"
#include "path/paths.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_ENVELOPE = 4096, MOST_UNCONFIRMED = 256, ENVELOPES_PER_ROUND = 64 };

/* A sender's load estimates how much of its data may lie buffered at the receiver, in units of LARGEST_ENVELOPE bytes.
 * One message counts as at most HEAVIEST_LOAD, since a backend is unlikely to buffer more of it. */
enum { LOAD_BETWEEN_CREDITS = 512, MOST_LOAD_AHEAD = 2048, HEAVIEST_LOAD = 16 };

#define WANTS_CREDIT ((uint64_t)1 << 63)
#define IS_CREDIT ((uint64_t)1 << 62)

typedef struct {
    lc_key_t key;
    uint64_t bytes; /* the message's size, ORed with the two flags above */
} envelope_header_t;

/* One send of the backend's, which carries an envelope or a chunk. Finished ones are kept for reuse, because declaring
 * a transfer costs QMP several allocations. */
typedef struct {
    lc_list_t link;
    comm_transfer_t *transfer;
    lc_message_t *message; /* NULL, or the message that must wait for this send */
    bool is_chunk, is_last;
    bool awaits_credit;
    char *envelope; /* a buffer of LARGEST_ENVELOPE bytes, allocated when it is first needed */
} backend_send_t;

typedef struct lc_connection {
    lc_list_t link; /* in the family's list of connections while this one has something to do */
    lc_peer_t *peer;
    int status; /* COMM_OK, or the failure that broke the connection; it stays broken, since bytes were lost */
    lc_list_t sent, spare;
    int sent_count, spare_count;
    uint64_t load; /* the load sent since a credit was last asked for */
    bool credit_due;

    comm_transfer_t *inbound;
    enum { IDLE, RECEIVING, HOLDING } state;
    size_t chunk_bytes;
    lc_reassembly_t reassembly;
    char *envelope;
} lc_connection_t;

static size_t envelope_bytes(const lc_family_t *family)
{
    return family->backend.limits.largest_message < LARGEST_ENVELOPE ? family->backend.limits.largest_message
                                                                     : LARGEST_ENVELOPE;
}

static size_t next_chunk(const lc_family_t *family, size_t left)
{
    return left < family->backend.limits.largest_message ? left : family->backend.limits.largest_message;
}

static lc_connection_t *connection_of(lc_family_t *family, lc_peer_t *peer)
{
    lc_connection_t *connection = peer->connection;
    if (!connection) {
        connection = calloc(1, sizeof *connection);
        char *envelope = malloc(LARGEST_ENVELOPE);
        comm_transfer_t *inbound = NULL;
        if (!connection || !envelope ||
            family->backend.slots.declare(family->root->channel, false, peer->rank, LC_ENVELOPE_TAG, &inbound) !=
                COMM_OK) {
            free(connection);
            free(envelope);
            return NULL;
        }
        *connection = (lc_connection_t){.peer = peer, .inbound = inbound, .envelope = envelope};
        lc_list_init(&connection->link);
        lc_list_init(&connection->sent);
        lc_list_init(&connection->spare);
        peer->connection = connection;
    }
    if (lc_list_empty(&connection->link))
        lc_list_append(&family->messages->connections, &connection->link);
    return connection;
}

/* Whether the message has a contiguous buffer of the user's. If it is also long, it goes between the backend and that
 * buffer with no copy. */
static bool is_users_and_dense(const lc_message_t *message)
{
    return !(message->flags & LC_LIBRARY_BUFFER) && lc_is_dense(&message->buffer);
}

/* Returns the receive whose own buffer the arriving chunks go into, or NULL. */
static lc_message_t *direct_receive(const lc_connection_t *connection)
{
    return connection->reassembly.unexpected ? NULL : connection->reassembly.message;
}

static int start_transfer(lc_family_t *family, const lc_connection_t *connection, comm_transfer_t *transfer, void *data,
                          size_t bytes)
{
    int status = family->backend.slots.start(transfer, data, bytes);
    lc_wake_thread_peer(family, connection->peer);
    return status;
}

static void free_backend_send(lc_family_t *family, backend_send_t *backend_send)
{
    lc_list_remove(&backend_send->link);
    bool reads_user = backend_send->message && backend_send->is_chunk && is_users_and_dense(backend_send->message);
    if (lc_backend_release(family, backend_send->transfer, reads_user ? LC_USERS_AWAITED : LC_OWN_MEMORY)) {
        free(backend_send->envelope);
    } else {
        lc_leak(backend_send->envelope);
        if (backend_send->message)
            lc_message_forsake_staging(backend_send->message);
    }
    free(backend_send);
}

/* Makes sure that the connection has `count` spare backend sends, and that the first has an envelope buffer. A message
 * gets all that it needs before any is started, so that it can't run out of memory half way. */
static int provide_backend_sends(lc_family_t *family, lc_connection_t *connection, size_t count)
{
    while ((size_t)connection->spare_count < count) {
        backend_send_t *backend_send = calloc(1, sizeof *backend_send);
        if (!backend_send)
            return comm_fail(COMM_ERR_MEMORY, "out of memory");
        int status = family->backend.slots.declare(family->root->channel, true, connection->peer->rank, LC_ENVELOPE_TAG,
                                                   &backend_send->transfer);
        if (status != COMM_OK) {
            free(backend_send);
            return status;
        }
        lc_list_append(&connection->spare, &backend_send->link);
        connection->spare_count++;
    }
    backend_send_t *first = LC_CONTAINER(connection->spare.next, backend_send_t, link);
    if (!first->envelope)
        first->envelope = malloc(LARGEST_ENVELOPE);
    return first->envelope ? COMM_OK : comm_fail(COMM_ERR_MEMORY, "out of memory");
}

static int dispatch(lc_family_t *family, lc_connection_t *connection, lc_message_t *message, void *chunk, size_t bytes,
                    bool is_last)
{
    assert(connection->spare_count > 0);
    backend_send_t *backend_send = LC_CONTAINER(connection->spare.next, backend_send_t, link);
    lc_list_remove(&backend_send->link);
    lc_list_append(&connection->sent, &backend_send->link);
    connection->spare_count--;
    connection->sent_count++;
    backend_send->message = message;
    backend_send->is_chunk = chunk;
    backend_send->is_last = is_last;
    backend_send->awaits_credit = false;
    return start_transfer(family, connection, backend_send->transfer, chunk ? chunk : backend_send->envelope, bytes);
}

/* Adds a message to the connection's load, and sets WANTS_CREDIT in its header if it is time to ask for a credit.
 * Returns whether the sender is so far ahead that the message must not complete until the credit has come. */
static bool pace(lc_connection_t *connection, envelope_header_t *header)
{
    if (header->key.context & LC_KEY_CHECKSUM) /* a checksum adds no load, since its payload is paced */
        return false;
    uint64_t load = 1 + header->bytes / LARGEST_ENVELOPE;
    if (!connection->credit_due && connection->load >= LOAD_BETWEEN_CREDITS) {
        header->bytes |= WANTS_CREDIT;
        connection->credit_due = true;
        connection->load = 0;
    }
    connection->load += load < HEAVIEST_LOAD ? load : HEAVIEST_LOAD;
    return connection->credit_due && connection->load > MOST_LOAD_AHEAD;
}

static int send_credit(lc_family_t *family, lc_connection_t *connection)
{
    COMM_TRY(provide_backend_sends(family, connection, 1));
    memcpy(LC_CONTAINER(connection->spare.next, backend_send_t, link)->envelope,
           &(envelope_header_t){.bytes = IS_CREDIT}, sizeof(envelope_header_t));
    return dispatch(family, connection, NULL, NULL, sizeof(envelope_header_t), true);
}

static void take_credit(lc_connection_t *connection)
{
    connection->credit_due = false;
    LC_LIST_EACH (node, &connection->sent)
        LC_CONTAINER(node, backend_send_t, link)->awaits_credit = false;
}

static void send(lc_family_t *family, lc_connection_t *connection, lc_message_t *message)
{
    bool rides = sizeof(envelope_header_t) + message->bytes <= envelope_bytes(family);
    char *data = message->buffer.base;
    if (!rides && !lc_is_dense(&message->buffer)) {
        data = lc_message_staging(message, message->bytes);
        if (!data)
            return;
        lc_pack(data, &message->buffer, 0, message->bytes);
    }
    int status = provide_backend_sends(family, connection,
                                       rides ? 1 : 2 + (message->bytes - 1) / family->backend.limits.largest_message);
    if (status != COMM_OK) {
        lc_message_fail(message, status, "%s", comm_error());
        return;
    }
    backend_send_t *first = LC_CONTAINER(connection->spare.next, backend_send_t, link);
    envelope_header_t header = {message->key, message->bytes};
    bool is_ahead = pace(connection, &header);
    memcpy(first->envelope, &header, sizeof header);
    size_t riding = rides ? message->bytes : 0;
    lc_pack(first->envelope + sizeof(envelope_header_t), &message->buffer, 0, riding);
    bool done_now = rides && !is_ahead && connection->sent_count < MOST_UNCONFIRMED;
    status = dispatch(family, connection, done_now ? NULL : message, NULL, sizeof(envelope_header_t) + riding, rides);
    first->awaits_credit = is_ahead;
    for (size_t offset = riding; status == COMM_OK && offset < message->bytes;) {
        size_t bytes = next_chunk(family, message->bytes - offset);
        status = dispatch(family, connection, message, data + offset, bytes, offset + bytes == message->bytes);
        offset += bytes;
    }
    if (status != COMM_OK)
        lc_connection_break(family, connection->peer, status);
    if (done_now)
        lc_message_complete(message, status);
}

static int confirm_sends(lc_family_t *family, lc_connection_t *connection)
{
    LC_LIST_EACH (node, &connection->sent) {
        backend_send_t *backend_send = LC_CONTAINER(node, backend_send_t, link);
        comm_backend_result_t result = {0};
        COMM_TRY(family->backend.slots.test(backend_send->transfer, &result));
        if (!result.done || backend_send->awaits_credit)
            break;
        if (backend_send->message && backend_send->is_last)
            lc_message_complete(backend_send->message, COMM_OK);
        backend_send->message = NULL;
        family->progress.activity++;
        connection->sent_count--;
        if (connection->spare_count < MOST_UNCONFIRMED) {
            lc_list_remove(node);
            /* A finished send goes to the front of the spare ones. The next message is likely to resemble the last, and
             * the backend may then reuse the transfer without declaring it anew. */
            lc_list_append(connection->spare.next, node);
            connection->spare_count++;
        } else {
            free_backend_send(family, backend_send);
        }
    }
    return COMM_OK;
}

/* Posts the backend's receive for the next envelope or chunk. It does so only while one is sure to come, since QMP
 * can't cancel a receive. */
static int listen_for_more(lc_family_t *family, lc_connection_t *connection)
{
    bool expects = connection->peer->listeners[LC_PATH_ENVELOPE] || connection->credit_due;
    if (connection->state != IDLE ||
        (!connection->reassembly.open && (!expects || lc_match_is_swamped(family, connection->peer))))
        return COMM_OK;
    connection->state = RECEIVING;
    if (!connection->reassembly.open)
        return start_transfer(family, connection, connection->inbound, connection->envelope, envelope_bytes(family));
    connection->chunk_bytes = next_chunk(family, connection->reassembly.total - connection->reassembly.offset);
    return start_transfer(family, connection, connection->inbound, lc_reassembly_space(&connection->reassembly),
                          connection->chunk_bytes);
}

static bool take(lc_family_t *family, lc_connection_t *connection)
{
    if (connection->reassembly.open) {
        lc_reassembly_advance(family, connection->peer, &connection->reassembly, connection->chunk_bytes);
        return true;
    }
    envelope_header_t header;
    memcpy(&header, connection->envelope, sizeof header);
    if (header.bytes == IS_CREDIT) {
        take_credit(connection);
        return true;
    }
    if (header.bytes > envelope_bytes(family) - sizeof header)
        return lc_reassembly_begin(family, connection->peer, &connection->reassembly, header.key, header.bytes, true);
    comm_buffer_t data = comm_contiguous(connection->envelope + sizeof header, header.bytes);
    return lc_deliver(family, connection->peer, header.key, &data, header.bytes);
}

static int answer_envelope(lc_family_t *family, lc_connection_t *connection)
{
    envelope_header_t header;
    memcpy(&header, connection->envelope, sizeof header);
    if (!(header.bytes & WANTS_CREDIT))
        return COMM_OK;
    header.bytes &= ~WANTS_CREDIT;
    memcpy(connection->envelope, &header, sizeof header);
    return send_credit(family, connection);
}

static int receive(lc_family_t *family, lc_connection_t *connection)
{
    for (int i = 0; i < ENVELOPES_PER_ROUND; i++) {
        COMM_TRY(listen_for_more(family, connection));
        if (connection->state == RECEIVING) {
            comm_backend_result_t result = {0};
            COMM_TRY(family->backend.slots.test(connection->inbound, &result));
            if (result.done)
                connection->state = HOLDING;
            if (result.done && !connection->reassembly.open)
                COMM_TRY(answer_envelope(family, connection));
        }
        if (connection->state != HOLDING || !take(family, connection))
            break;
        connection->state = IDLE;
        family->progress.activity++;
    }
    return COMM_OK;
}

void lc_envelope_start(lc_message_t *message)
{
    lc_family_t *family = message->comm->family;
    lc_connection_t *connection = connection_of(family, message->peer);
    if (!connection) {
        lc_message_complete(message, COMM_ERR_MEMORY);
        return;
    }
    lc_note_backend_message(message);
    if (!(message->flags & LC_SEND) && lc_match_unexpected(message))
        return;
    int status = connection->status;
    if (status != COMM_OK) {
        lc_message_complete(message, status);
    } else if (!(message->flags & LC_SEND)) {
        lc_match_post(message);
        status = listen_for_more(family, connection);
    } else {
        /* A send that completes at its start needs no wait, so no round of progress may come to test the backend's
         * sends. They are tested here, or they could pile up. */
        if (connection->sent_count >= MOST_UNCONFIRMED / 2)
            status = confirm_sends(family, connection);
        if (status == COMM_OK)
            send(family, connection, message);
        else
            lc_message_fail(message, status, "%s", comm_error());
    }
    if (status != connection->status && status != COMM_OK)
        lc_connection_break(family, connection->peer, status);
}

void lc_envelope_progress(lc_family_t *family)
{
    LC_LIST_EACH (node, &family->messages->connections) {
        lc_connection_t *connection = LC_CONTAINER(node, lc_connection_t, link);
        int status = connection->status == COMM_OK ? receive(family, connection) : COMM_OK;
        if (status == COMM_OK)
            status = confirm_sends(family, connection);
        if (status != COMM_OK)
            lc_connection_break(family, connection->peer, status);
        if (!connection->sent_count && !connection->credit_due && !connection->peer->listeners[LC_PATH_ENVELOPE] &&
            !connection->reassembly.open)
            lc_list_remove(node);
    }
}

bool lc_envelopes_unsent(const lc_family_t *family)
{
    for (const lc_list_t *node = family->messages->connections.next; node != &family->messages->connections;
         node = node->next) {
        const lc_connection_t *connection = LC_CONTAINER(node, lc_connection_t, link);
        if (connection->sent_count ||
            connection->credit_due) /* a credit that is never received could reach a later communicator */
            return true;
    }
    return false;
}

lc_peer_t *lc_connection_peer(const lc_list_t *node)
{
    return LC_CONTAINER(node, lc_connection_t, link)->peer;
}

static void fail_with_connection(lc_message_t *message, int status)
{
    if (status == COMM_ERR_BACKEND)
        lc_message_fail(message, status, "%s", comm_error());
    else
        lc_message_complete(message, status);
}

void lc_connection_break(lc_family_t *family, lc_peer_t *peer, int status)
{
    lc_connection_t *connection = peer->connection;
    if (!connection)
        return;
    connection->status = status;
    LC_LIST_EACH (node, &connection->sent) {
        lc_message_t *message = LC_CONTAINER(node, backend_send_t, link)->message;
        free_backend_send(family, LC_CONTAINER(node, backend_send_t, link));
        if (message)
            fail_with_connection(message, status);
    }
    connection->sent_count = 0;
    connection->credit_due = false;
    bool writes_user =
        connection->state == RECEIVING && direct_receive(connection) && is_users_and_dense(direct_receive(connection));
    if (connection->inbound &&
        !lc_backend_release(family, connection->inbound, writes_user ? LC_USERS_AWAITED : LC_OWN_MEMORY)) {
        /* The backend may yet write to the buffers that it was receiving into, so they are leaked rather than freed. */
        if (connection->reassembly.unexpected)
            lc_list_remove(&connection->reassembly.unexpected->link);
        lc_leak(connection->reassembly.unexpected);
        lc_leak(connection->envelope);
        connection->reassembly.unexpected = NULL;
        connection->envelope = NULL;
    }
    connection->inbound = NULL;
    connection->state = IDLE;
    lc_reassembly_fail(family, peer, &connection->reassembly, status);
    LC_LIST_EACH (node, &peer->posted) {
        lc_message_t *message = LC_CONTAINER(node, lc_message_t, link);
        if (message->path == LC_PATH_ENVELOPE) {
            lc_match_unpost(message);
            fail_with_connection(message, status);
        }
    }
}

static bool backend_has_buffer(const lc_message_t *message)
{
    const lc_connection_t *connection = message->peer->connection;
    LC_LIST_EACH (node, &connection->sent) {
        const backend_send_t *backend_send = LC_CONTAINER(node, backend_send_t, link);
        if (backend_send->message == message && backend_send->is_chunk)
            return true;
    }
    return direct_receive(connection) == message;
}

bool lc_envelope_has_users_buffer(const lc_message_t *message)
{
    return is_users_and_dense(message) && backend_has_buffer(message);
}

/* Withdraws a message from its connection. Chunks can't be taken out of the connection's stream, so withdrawing a
 * message whose chunks are under way breaks the connection. */
void lc_envelope_withdraw(lc_message_t *message)
{
    lc_connection_t *connection = message->peer->connection;
    lc_match_unpost(message);
    if (backend_has_buffer(message)) {
        lc_connection_break(message->comm->family, message->peer, COMM_ERR_PEER);
        return;
    }
    if (connection->reassembly.message == message)
        connection->reassembly.message = NULL;
    LC_LIST_EACH (node, &connection->sent)
        if (LC_CONTAINER(node, backend_send_t, link)->message == message)
            LC_CONTAINER(node, backend_send_t, link)->message = NULL;
}

void lc_connection_destroy(lc_family_t *family, lc_peer_t *peer)
{
    lc_connection_t *connection = peer->connection;
    if (!connection)
        return;
    lc_connection_break(family, peer, COMM_ERR_STATE);
    LC_LIST_EACH (node, &connection->spare)
        free_backend_send(family, LC_CONTAINER(node, backend_send_t, link));
    lc_list_remove(&connection->link);
    free(connection->envelope);
    free(connection);
}
