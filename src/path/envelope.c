/* Messages on a backend that can't tell them apart. Each peer has one ordered stream, in which an envelope gives the
 * key and the size. A short message rides in its envelope; a long one follows it in chunks.
 *
 * A backend may buffer any number of short sends. So now and then an envelope asks for a receipt, and a sender that
 * gets far ahead of it waits. That can't block a message whose receive is started: its receiver reads the stream up to
 * it, and so past the request. */
#include "base/copy.h"
#include "message/match.h"
#include "path/paths.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_ENVELOPE = 4096, MOST_UNCONFIRMED = 256, ENVELOPES_PER_ROUND = 64 };

/* In envelopes' worth. A long message counts for no more than the most that a backend is likely to buffer. */
enum { LOAD_BETWEEN_RECEIPTS = 512, MOST_LOAD_AHEAD = 2048, HEAVIEST_LOAD = 16 };

#define WANTS_RECEIPT ((uint64_t)1 << 63)
#define IS_RECEIPT ((uint64_t)1 << 62)

typedef struct {
    lc_key_t key;
    uint64_t bytes; /* and the two flags above */
} header_t;

/* One send of the backend's. Finished ones are kept, because declaring costs QMP several allocations. */
typedef struct {
    lc_list_t link;
    comm_transfer_t *transfer;
    lc_message_t *message; /* that isn't done before this is */
    bool is_chunk, is_last;
    bool awaits_receipt;
    char *envelope; /* LARGEST_ENVELOPE bytes, once it has been used for one */
} parcel_t;

typedef struct lc_stream {
    lc_list_t link; /* in the engine's streams while there is something to do */
    lc_peer_t *peer;
    int status; /* once bytes are lost, the stream stays broken */
    lc_list_t sent, spare;
    int sent_count, spare_count;
    uint64_t load; /* sent since a receipt was last asked for */
    bool receipt_due;

    int listeners;
    comm_transfer_t *inbound;
    enum { IDLE, RECEIVING, HOLDING } state;
    size_t chunk_bytes;
    lc_inflow_t inflow;
    char *envelope;
} lc_stream_t;

static size_t envelope_bytes(const lc_engine_t *engine)
{
    return engine->limits.largest_message < LARGEST_ENVELOPE ? engine->limits.largest_message : LARGEST_ENVELOPE;
}

static size_t next_chunk(const lc_engine_t *engine, size_t left)
{
    return left < engine->limits.largest_message ? left : engine->limits.largest_message;
}

static lc_stream_t *stream_of(lc_engine_t *engine, lc_peer_t *peer)
{
    lc_stream_t *stream = peer->stream;
    if (!stream) {
        stream = calloc(1, sizeof *stream);
        char *envelope = malloc(LARGEST_ENVELOPE);
        comm_transfer_t *inbound = NULL;
        if (!stream || !envelope ||
            engine->backend->declare(engine->root->channel, false, peer->rank, LC_ENVELOPE_TAG, &inbound) != COMM_OK) {
            free(stream);
            free(envelope);
            return NULL;
        }
        *stream = (lc_stream_t){.peer = peer, .inbound = inbound, .envelope = envelope};
        lc_list_init(&stream->link);
        lc_list_init(&stream->sent);
        lc_list_init(&stream->spare);
        peer->stream = stream;
    }
    if (lc_list_empty(&stream->link))
        lc_list_append(&engine->streams, &stream->link);
    return stream;
}

static void free_parcel(lc_engine_t *engine, parcel_t *parcel)
{
    lc_list_remove(&parcel->link);
    if (engine->backend->release(parcel->transfer))
        free(parcel->envelope);
    else if (parcel->message)
        lc_message_forsake_staging(parcel->message);
    free(parcel);
}

/* Makes sure that a whole message can be sent before its first part is. */
static int provide_parcels(lc_engine_t *engine, lc_stream_t *stream, size_t count)
{
    while ((size_t)stream->spare_count < count) {
        parcel_t *parcel = calloc(1, sizeof *parcel);
        if (!parcel)
            return comm_fail(COMM_ERR_MEMORY, "out of memory");
        int status = engine->backend->declare(engine->root->channel, true, stream->peer->rank, LC_ENVELOPE_TAG,
                                              &parcel->transfer);
        if (status != COMM_OK) {
            free(parcel);
            return status;
        }
        lc_list_append(&stream->spare, &parcel->link);
        stream->spare_count++;
    }
    parcel_t *first = LC_CONTAINER(stream->spare.next, parcel_t, link);
    if (!first->envelope)
        first->envelope = malloc(LARGEST_ENVELOPE);
    return first->envelope ? COMM_OK : comm_fail(COMM_ERR_MEMORY, "out of memory");
}

static int dispatch(lc_engine_t *engine, lc_stream_t *stream, lc_message_t *message, void *chunk, size_t bytes,
                    bool is_last)
{
    parcel_t *parcel = LC_CONTAINER(stream->spare.next, parcel_t, link);
    lc_list_remove(&parcel->link);
    lc_list_append(&stream->sent, &parcel->link);
    stream->spare_count--;
    stream->sent_count++;
    parcel->message = message;
    parcel->is_chunk = chunk;
    parcel->is_last = is_last;
    parcel->awaits_receipt = false;
    return engine->backend->start(parcel->transfer, chunk ? chunk : parcel->envelope, bytes);
}

/* Whether the message must wait for the receipt that is due. It may ask for the next one in its header. */
static bool pace(lc_stream_t *stream, header_t *header)
{
    if (header->key.context & (LC_KEY_SIZE_NOTE | LC_KEY_SEAL)) /* held back with the message that they are beside */
        return false;
    uint64_t load = 1 + header->bytes / LARGEST_ENVELOPE;
    if (!stream->receipt_due && stream->load >= LOAD_BETWEEN_RECEIPTS) {
        header->bytes |= WANTS_RECEIPT;
        stream->receipt_due = true;
        stream->load = 0;
    }
    stream->load += load < HEAVIEST_LOAD ? load : HEAVIEST_LOAD;
    return stream->receipt_due && stream->load > MOST_LOAD_AHEAD;
}

static int send_receipt(lc_engine_t *engine, lc_stream_t *stream)
{
    COMM_TRY(provide_parcels(engine, stream, 1));
    memcpy(LC_CONTAINER(stream->spare.next, parcel_t, link)->envelope, &(header_t){.bytes = IS_RECEIPT},
           sizeof(header_t));
    return dispatch(engine, stream, NULL, NULL, sizeof(header_t), true);
}

static void take_receipt(lc_stream_t *stream)
{
    stream->receipt_due = false;
    LC_LIST_EACH (node, &stream->sent)
        LC_CONTAINER(node, parcel_t, link)->awaits_receipt = false;
}

static void send(lc_engine_t *engine, lc_stream_t *stream, lc_message_t *message)
{
    bool rides = sizeof(header_t) + message->bytes <= envelope_bytes(engine);
    char *data = message->buffer.base;
    if (!rides && !lc_is_dense(&message->buffer)) {
        data = lc_message_staging(message, message->bytes);
        if (!data)
            return;
        lc_pack(data, &message->buffer, 0, message->bytes);
    }
    int status = provide_parcels(engine, stream, rides ? 1 : 2 + (message->bytes - 1) / engine->limits.largest_message);
    if (status != COMM_OK) {
        lc_message_fail(message, status, "%s", comm_error());
        return;
    }
    parcel_t *first = LC_CONTAINER(stream->spare.next, parcel_t, link);
    header_t header = {message->key, message->bytes};
    bool is_ahead = pace(stream, &header);
    memcpy(first->envelope, &header, sizeof header);
    size_t riding = rides ? message->bytes : 0;
    lc_pack(first->envelope + sizeof(header_t), &message->buffer, 0, riding);
    bool done_now = rides && !is_ahead && stream->sent_count < MOST_UNCONFIRMED;
    status = dispatch(engine, stream, done_now ? NULL : message, NULL, sizeof(header_t) + riding, rides);
    first->awaits_receipt = is_ahead;
    for (size_t offset = riding; status == COMM_OK && offset < message->bytes;) {
        size_t bytes = next_chunk(engine, message->bytes - offset);
        status = dispatch(engine, stream, message, data + offset, bytes, offset + bytes == message->bytes);
        offset += bytes;
    }
    if (status != COMM_OK)
        lc_stream_break(engine, stream->peer, status);
    if (done_now)
        lc_message_complete(message, status);
}

static int confirm_sends(lc_engine_t *engine, lc_stream_t *stream)
{
    LC_LIST_EACH (node, &stream->sent) {
        parcel_t *parcel = LC_CONTAINER(node, parcel_t, link);
        comm_backend_result_t result = {0};
        COMM_TRY(engine->backend->test(parcel->transfer, &result));
        if (!result.done || parcel->awaits_receipt)
            break;
        if (parcel->message && parcel->is_last)
            lc_message_complete(parcel->message, COMM_OK);
        parcel->message = NULL;
        engine->activity++;
        stream->sent_count--;
        if (stream->spare_count < MOST_UNCONFIRMED) {
            lc_list_remove(node);
            lc_list_append(stream->spare.next, node); /* to the front: the likeliest to fit the next send as it is */
            stream->spare_count++;
        } else {
            free_parcel(engine, parcel);
        }
    }
    return COMM_OK;
}

/* Only while something is sure to come, since QMP can't cancel a receive. */
static int listen_for_more(lc_engine_t *engine, lc_stream_t *stream)
{
    bool expects = stream->listeners || stream->receipt_due;
    if (stream->state != IDLE || (!stream->inflow.open && (!expects || lc_match_is_swamped(engine, stream->peer))))
        return COMM_OK;
    stream->state = RECEIVING;
    if (!stream->inflow.open)
        return engine->backend->start(stream->inbound, stream->envelope, envelope_bytes(engine));
    stream->chunk_bytes = next_chunk(engine, stream->inflow.total - stream->inflow.offset);
    return engine->backend->start(stream->inbound, lc_inflow_space(&stream->inflow), stream->chunk_bytes);
}

static bool take(lc_engine_t *engine, lc_stream_t *stream)
{
    if (stream->inflow.open) {
        lc_inflow_advance(engine, stream->peer, &stream->inflow, stream->chunk_bytes);
        return true;
    }
    header_t header;
    memcpy(&header, stream->envelope, sizeof header);
    if (header.bytes == IS_RECEIPT) {
        take_receipt(stream);
        return true;
    }
    if (header.bytes > envelope_bytes(engine) - sizeof header)
        return lc_inflow_begin(engine, stream->peer, &stream->inflow, header.key, header.bytes, true);
    comm_buffer_t data = comm_contiguous(stream->envelope + sizeof header, header.bytes);
    return lc_deliver(engine, stream->peer, header.key, &data, header.bytes);
}

static int answer_envelope(lc_engine_t *engine, lc_stream_t *stream)
{
    header_t header;
    memcpy(&header, stream->envelope, sizeof header);
    if (!(header.bytes & WANTS_RECEIPT))
        return COMM_OK;
    header.bytes &= ~WANTS_RECEIPT;
    memcpy(stream->envelope, &header, sizeof header);
    return send_receipt(engine, stream);
}

static int receive(lc_engine_t *engine, lc_stream_t *stream)
{
    for (int i = 0; i < ENVELOPES_PER_ROUND; i++) {
        COMM_TRY(listen_for_more(engine, stream));
        if (stream->state == RECEIVING) {
            comm_backend_result_t result = {0};
            COMM_TRY(engine->backend->test(stream->inbound, &result));
            if (result.done)
                stream->state = HOLDING;
            if (result.done && !stream->inflow.open)
                COMM_TRY(answer_envelope(engine, stream));
        }
        if (stream->state != HOLDING || !take(engine, stream))
            break;
        stream->state = IDLE;
        engine->activity++;
    }
    return COMM_OK;
}

void lc_envelope_start(lc_message_t *message)
{
    lc_engine_t *engine = message->comm->engine;
    lc_stream_t *stream = stream_of(engine, message->peer);
    if (!stream) {
        lc_message_complete(message, COMM_ERR_MEMORY);
        return;
    }
    if (!(message->flags & LC_SEND) && lc_match_arrived(message))
        return;
    int status = stream->status;
    if (status != COMM_OK) {
        lc_message_complete(message, status);
    } else if (!(message->flags & LC_SEND)) {
        lc_match_post(message);
        status = listen_for_more(engine, stream);
    } else {
        /* Sends that are done at once are never waited for, so nothing else may confirm them. */
        if (stream->sent_count >= MOST_UNCONFIRMED / 2)
            status = confirm_sends(engine, stream);
        if (status == COMM_OK)
            send(engine, stream, message);
        else
            lc_message_fail(message, status, "%s", comm_error());
    }
    if (status != stream->status && status != COMM_OK)
        lc_stream_break(engine, stream->peer, status);
}

void lc_envelope_progress(lc_engine_t *engine)
{
    LC_LIST_EACH (node, &engine->streams) {
        lc_stream_t *stream = LC_CONTAINER(node, lc_stream_t, link);
        int status = stream->status == COMM_OK ? receive(engine, stream) : COMM_OK;
        if (status == COMM_OK)
            status = confirm_sends(engine, stream);
        if (status != COMM_OK)
            lc_stream_break(engine, stream->peer, status);
        if (!stream->sent_count && !stream->receipt_due && !stream->listeners && !stream->inflow.open)
            lc_list_remove(node);
    }
}

bool lc_envelopes_unsent(const lc_engine_t *engine)
{
    for (const lc_list_t *node = engine->streams.next; node != &engine->streams; node = node->next) {
        const lc_stream_t *stream = LC_CONTAINER(node, lc_stream_t, link);
        if (stream->sent_count || stream->receipt_due) /* a receipt left in MPI could reach a later communicator */
            return true;
    }
    return false;
}

lc_peer_t *lc_stream_peer(const lc_list_t *node)
{
    return LC_CONTAINER(node, lc_stream_t, link)->peer;
}

void lc_stream_count_listener(lc_peer_t *peer, int change)
{
    peer->stream->listeners += change;
}

static void fail_with_stream(lc_message_t *message, int status)
{
    if (status == COMM_ERR_BACKEND)
        lc_message_fail(message, status, "%s", comm_error());
    else
        lc_message_complete(message, status);
}

void lc_stream_break(lc_engine_t *engine, lc_peer_t *peer, int status)
{
    lc_stream_t *stream = peer->stream;
    if (!stream)
        return;
    stream->status = status;
    LC_LIST_EACH (node, &stream->sent) {
        lc_message_t *message = LC_CONTAINER(node, parcel_t, link)->message;
        free_parcel(engine, LC_CONTAINER(node, parcel_t, link));
        if (message)
            fail_with_stream(message, status);
    }
    stream->sent_count = 0;
    stream->receipt_due = false;
    if (stream->inbound && !engine->backend->release(stream->inbound)) {
        /* The backend may yet write there, so that memory is never freed. */
        if (stream->inflow.arrival)
            lc_list_remove(&stream->inflow.arrival->link);
        stream->inflow.arrival = NULL;
        stream->envelope = NULL;
    }
    stream->inbound = NULL;
    stream->state = IDLE;
    lc_inflow_fail(engine, peer, &stream->inflow, status);
    LC_LIST_EACH (node, &peer->posted) {
        lc_message_t *message = LC_CONTAINER(node, lc_message_t, link);
        if (message->path == LC_PATH_ENVELOPE) {
            lc_match_unpost(message);
            fail_with_stream(message, status);
        }
    }
}

void lc_envelope_withdraw(lc_message_t *message)
{
    lc_stream_t *stream = message->peer->stream;
    lc_match_unpost(message);
    bool backend_has_buffer = stream->inflow.message == message && !stream->inflow.arrival;
    if (stream->inflow.message == message)
        stream->inflow.message = NULL;
    LC_LIST_EACH (node, &stream->sent) {
        parcel_t *parcel = LC_CONTAINER(node, parcel_t, link);
        if (parcel->message == message && parcel->is_chunk)
            backend_has_buffer = true;
        else if (parcel->message == message)
            parcel->message = NULL;
    }
    if (backend_has_buffer)
        lc_stream_break(message->comm->engine, message->peer, COMM_ERR_PEER);
}

void lc_stream_destroy(lc_engine_t *engine, lc_peer_t *peer)
{
    lc_stream_t *stream = peer->stream;
    if (!stream)
        return;
    lc_stream_break(engine, peer, COMM_ERR_STATE);
    LC_LIST_EACH (node, &stream->spare)
        free_parcel(engine, LC_CONTAINER(node, parcel_t, link));
    lc_list_remove(&stream->link);
    free(stream->envelope);
    free(stream);
}
