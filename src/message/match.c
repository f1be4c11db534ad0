#include "message/match.h"

#include "base/copy.h"
#include "path/paths.h"

#include <string.h>

enum { MOST_UNMATCHED_BYTES = 8 << 20 };

lc_arrival_t *lc_find_arrival(lc_peer_t *peer, lc_key_t key)
{
    LC_LIST_EACH (node, &peer->arrived)
        if (lc_same_key(LC_CONTAINER(node, lc_arrival_t, link)->key, key))
            return LC_CONTAINER(node, lc_arrival_t, link);
    return NULL;
}

lc_arrival_t *lc_arrival_create(lc_engine_t *engine, lc_peer_t *peer, lc_key_t key, size_t bytes, bool announced)
{
    size_t stored = announced ? 0 : bytes;
    lc_arrival_t *arrival = lc_pool_take(&engine->pool, sizeof *arrival + stored);
    if (!arrival)
        return NULL;
    *arrival = (lc_arrival_t){.key = key, .bytes = bytes, .stored = stored, .announced = announced};
    lc_list_append(&peer->arrived, &arrival->link);
    peer->arrived_bytes += sizeof *arrival + stored;
    return arrival;
}

void lc_arrival_free(lc_engine_t *engine, lc_peer_t *peer, lc_arrival_t *arrival)
{
    lc_list_remove(&arrival->link);
    peer->arrived_bytes -= sizeof *arrival + arrival->stored;
    lc_pool_give(&engine->pool, arrival, sizeof *arrival + arrival->stored);
}

bool lc_match_is_swamped(const lc_engine_t *engine, const lc_peer_t *peer)
{
    return peer->arrived_bytes > MOST_UNMATCHED_BYTES && !engine->pressed;
}

static void receive_whole(lc_message_t *receive, const comm_buffer_t *data, size_t bytes)
{
    bool fits = lc_fits(receive, bytes);
    if (fits)
        lc_copy_buffer(&receive->buffer, data, bytes);
    lc_message_complete(receive, fits ? COMM_OK : COMM_ERR_LENGTH);
}

static void receive_reference(lc_message_t *receive, size_t bytes, uint64_t reference)
{
    receive->reference = reference;
    lc_message_complete(receive, lc_fits(receive, bytes) ? COMM_OK : COMM_ERR_LENGTH);
}

static void hand_over(lc_message_t *receive, lc_arrival_t *arrival)
{
    if (arrival->reference) {
        receive_reference(receive, arrival->bytes, arrival->reference);
    } else if (arrival->announced) {
        lc_large_announced(receive, arrival->bytes);
    } else {
        comm_buffer_t data = comm_contiguous(arrival->data, arrival->bytes);
        receive_whole(receive, &data, arrival->bytes);
    }
    lc_arrival_free(receive->comm->engine, receive->peer, arrival);
}

bool lc_match_arrived(lc_message_t *receive)
{
    lc_arrival_t *arrival = lc_find_arrival(receive->peer, receive->key);
    if (!arrival)
        return false;
    if (arrival->inflow) {
        lc_list_remove(&arrival->link);
        arrival->inflow->message = receive;
    } else {
        hand_over(receive, arrival);
    }
    return true;
}

static void count_listener(lc_message_t *receive, int change)
{
    if (receive->path == LC_PATH_SHM)
        receive->peer->listeners += change;
    else if (receive->path == LC_PATH_ENVELOPE)
        lc_stream_count_listener(receive->peer, change);
}

void lc_match_post(lc_message_t *receive)
{
    lc_list_append(&receive->peer->posted, &receive->link);
    count_listener(receive, 1);
}

void lc_match_unpost(lc_message_t *receive)
{
    if (lc_list_empty(&receive->link))
        return;
    lc_list_remove(&receive->link);
    count_listener(receive, -1);
}

static lc_message_t *take_posted(lc_peer_t *peer, lc_key_t key)
{
    lc_message_t *receive = lc_find_message(&peer->posted, key);
    if (receive) {
        lc_match_unpost(receive);
        if (receive->extra)
            lc_large_not_needed(receive);
    }
    return receive;
}

static lc_arrival_t *keep(lc_engine_t *engine, lc_peer_t *peer, lc_key_t key, size_t bytes, bool announced)
{
    lc_arrival_t *arrival = lc_arrival_create(engine, peer, key, bytes, announced);
    while (!arrival && !lc_list_empty(&peer->posted))
        lc_message_abandon(LC_CONTAINER(peer->posted.next, lc_message_t, link), COMM_ERR_MEMORY);
    return arrival;
}

bool lc_deliver(lc_engine_t *engine, lc_peer_t *peer, lc_key_t key, const comm_buffer_t *data, size_t bytes)
{
    lc_message_t *receive = take_posted(peer, key);
    if (receive) {
        receive_whole(receive, data, bytes);
        return true;
    }
    lc_arrival_t *arrival = keep(engine, peer, key, bytes, false);
    if (arrival)
        lc_pack(arrival->data, data, 0, bytes);
    return arrival;
}

bool lc_announce(lc_engine_t *engine, lc_peer_t *peer, lc_key_t key, size_t bytes, uint64_t reference)
{
    lc_message_t *receive = lc_find_message(&peer->posted, key);
    if (!receive) {
        lc_arrival_t *arrival = keep(engine, peer, key, bytes, true);
        if (arrival)
            arrival->reference = reference;
        return arrival;
    }
    if (reference) {
        receive_reference(take_posted(peer, key), bytes, reference);
    } else {
        lc_match_unpost(receive);
        lc_large_announced(receive, bytes);
    }
    return true;
}

bool lc_inflow_begin(lc_engine_t *engine, lc_peer_t *peer, lc_inflow_t *inflow, lc_key_t key, size_t total, bool dense)
{
    lc_message_t *receive = lc_find_message(&peer->posted, key);
    bool direct = receive && lc_fits(receive, total) && (!dense || lc_is_dense(&receive->buffer));
    lc_arrival_t *arrival = NULL;
    if (!direct && (!receive || dense)) {
        arrival = keep(engine, peer, key, total, false);
        if (!arrival)
            return false;
        arrival->inflow = inflow;
        if (receive)
            lc_list_remove(&arrival->link);
    }
    if (receive)
        take_posted(peer, key);
    if (receive && !direct && !arrival) {
        lc_message_complete(receive, COMM_ERR_LENGTH);
        receive = NULL;
    }
    *inflow = (lc_inflow_t){.open = true, .message = receive, .arrival = arrival, .total = total};
    return true;
}

char *lc_inflow_space(const lc_inflow_t *inflow)
{
    return (inflow->arrival ? inflow->arrival->data : (char *)inflow->message->buffer.base) + inflow->offset;
}

void lc_inflow_put(lc_engine_t *engine, lc_peer_t *peer, lc_inflow_t *inflow, const void *data, size_t bytes)
{
    if (inflow->arrival)
        memcpy(lc_inflow_space(inflow), data, bytes);
    else if (inflow->message)
        lc_unpack(&inflow->message->buffer, inflow->offset, data, bytes);
    lc_inflow_advance(engine, peer, inflow, bytes);
}

void lc_inflow_advance(lc_engine_t *engine, lc_peer_t *peer, lc_inflow_t *inflow, size_t bytes)
{
    inflow->offset += bytes;
    if (inflow->offset < inflow->total)
        return;
    lc_inflow_t ended = *inflow;
    *inflow = (lc_inflow_t){0};
    if (ended.arrival && ended.message)
        hand_over(ended.message, ended.arrival);
    else if (ended.message)
        lc_message_complete(ended.message, COMM_OK);
    else if (ended.arrival && lc_list_empty(&ended.arrival->link))
        lc_arrival_free(engine, peer, ended.arrival); /* its receive was abandoned */
    else if (ended.arrival)
        ended.arrival->inflow = NULL;
}

void lc_inflow_fail(lc_engine_t *engine, lc_peer_t *peer, lc_inflow_t *inflow, int status)
{
    if (inflow->arrival)
        lc_arrival_free(engine, peer, inflow->arrival);
    if (inflow->message)
        lc_message_complete(inflow->message, status);
    *inflow = (lc_inflow_t){0};
}
