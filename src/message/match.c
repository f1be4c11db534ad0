#include "message/match.h"

#include "base/copy.h"

#include <assert.h>
#include <string.h>

lc_unexpected_t *lc_find_unexpected(lc_peer_t *peer, lc_key_t key)
{
    LC_LIST_EACH (node, &peer->unexpected)
        if (lc_same_key(LC_CONTAINER(node, lc_unexpected_t, link)->key, key))
            return LC_CONTAINER(node, lc_unexpected_t, link);
    return NULL;
}

lc_unexpected_t *lc_unexpected_create(lc_family_t *family, lc_peer_t *peer, lc_key_t key, size_t bytes, bool announced)
{
    size_t stored = announced ? 0 : bytes;
    lc_unexpected_t *unexpected = lc_pool_take(&family->pool, sizeof *unexpected + stored);
    if (!unexpected)
        return NULL;
    *unexpected = (lc_unexpected_t){.key = key, .bytes = bytes, .stored = stored, .announced = announced};
    lc_list_append(&peer->unexpected, &unexpected->link);
    peer->unexpected_bytes += sizeof *unexpected + stored;
    return unexpected;
}

void lc_unexpected_free(lc_family_t *family, lc_peer_t *peer, lc_unexpected_t *unexpected)
{
    lc_list_remove(&unexpected->link);
    assert(peer->unexpected_bytes >= sizeof *unexpected + unexpected->stored);
    peer->unexpected_bytes -= sizeof *unexpected + unexpected->stored;
    lc_pool_give(&family->pool, unexpected, sizeof *unexpected + unexpected->stored);
}

static inline void receive_whole(lc_message_t *receive, const comm_buffer_t *data, size_t bytes)
{
    bool fits = lc_fits(receive, bytes);
    if (fits && data != &receive->buffer)
        lc_copy_buffer(&receive->buffer, data, bytes);
    lc_message_complete(receive, fits ? COMM_OK : COMM_ERR_LENGTH);
}

static void receive_reference(lc_message_t *receive, size_t bytes, uint64_t reference)
{
    receive->reference = reference;
    lc_message_complete(receive, lc_fits(receive, bytes) ? COMM_OK : COMM_ERR_LENGTH);
}

static void hand_over(lc_message_t *receive, lc_unexpected_t *unexpected)
{
    if (unexpected->reference) {
        receive_reference(receive, unexpected->bytes, unexpected->reference);
    } else if (unexpected->announced) {
        receive->comm->family->messages->paths->body_follows(receive, unexpected->bytes);
    } else {
        comm_buffer_t data = comm_contiguous(unexpected->data, unexpected->bytes);
        receive_whole(receive, &data, unexpected->bytes);
    }
    lc_unexpected_free(receive->comm->family, receive->peer, unexpected);
}

bool lc_match_unexpected(lc_message_t *receive)
{
    lc_unexpected_t *unexpected = lc_find_unexpected(receive->peer, receive->key);
    if (!unexpected)
        return false;
    if (unexpected->reassembly) {
        lc_list_remove(&unexpected->link);
        unexpected->reassembly->message = receive;
    } else {
        hand_over(receive, unexpected);
    }
    return true;
}

void lc_match_unpost(lc_message_t *receive)
{
    if (lc_list_empty(&receive->link))
        return;
    lc_list_remove(&receive->link);
    assert(receive->peer->listeners[receive->path] > 0);
    receive->peer->listeners[receive->path]--;
}

static lc_message_t *take_posted(lc_peer_t *peer, lc_key_t key)
{
    lc_message_t *receive = lc_find_message(&peer->posted, key);
    if (receive) {
        lc_match_unpost(receive);
        if (receive->extra)
            receive->comm->family->messages->paths->no_body_follows(receive);
    }
    return receive;
}

static lc_unexpected_t *keep(lc_family_t *family, lc_peer_t *peer, lc_key_t key, size_t bytes, bool announced)
{
    lc_unexpected_t *unexpected = lc_unexpected_create(family, peer, key, bytes, announced);
    while (!unexpected && !lc_list_empty(&peer->posted))
        lc_message_abandon(LC_CONTAINER(peer->posted.next, lc_message_t, link), COMM_ERR_MEMORY);
    return unexpected;
}

bool lc_deliver(lc_family_t *family, lc_peer_t *peer, lc_key_t key, const comm_buffer_t *data, size_t bytes)
{
    lc_message_t *receive = take_posted(peer, key);
    if (receive) {
        receive_whole(receive, data, bytes);
        return true;
    }
    lc_unexpected_t *unexpected = keep(family, peer, key, bytes, false);
    if (unexpected)
        lc_pack(unexpected->data, data, 0, bytes);
    return unexpected;
}

bool lc_announce(lc_family_t *family, lc_peer_t *peer, lc_key_t key, size_t bytes, uint64_t reference)
{
    lc_message_t *receive = lc_find_message(&peer->posted, key);
    if (!receive) {
        lc_unexpected_t *unexpected = keep(family, peer, key, bytes, true);
        if (unexpected)
            unexpected->reference = reference;
        return unexpected;
    }
    if (reference) {
        receive_reference(take_posted(peer, key), bytes, reference);
    } else {
        lc_match_unpost(receive);
        receive->comm->family->messages->paths->body_follows(receive, bytes);
    }
    return true;
}

bool lc_reassembly_begin(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, lc_key_t key, size_t total,
                         bool dense)
{
    lc_message_t *receive = lc_find_message(&peer->posted, key);
    bool direct = receive && lc_fits(receive, total) && (!dense || lc_is_dense(&receive->buffer));
    lc_unexpected_t *unexpected = NULL;
    if (!direct && (!receive || dense)) {
        unexpected = keep(family, peer, key, total, false);
        if (!unexpected)
            return false;
        unexpected->reassembly = reassembly;
        if (receive)
            lc_list_remove(&unexpected->link);
    }
    if (receive)
        take_posted(peer, key);
    if (receive && !direct && !unexpected) {
        lc_message_complete(receive, COMM_ERR_LENGTH);
        receive = NULL;
    }
    *reassembly = (lc_reassembly_t){.open = true, .message = receive, .unexpected = unexpected, .total = total};
    return true;
}

char *lc_reassembly_space(const lc_reassembly_t *reassembly)
{
    return (reassembly->unexpected ? reassembly->unexpected->data : (char *)reassembly->message->buffer.base) +
           reassembly->offset;
}

void lc_reassembly_put(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, const void *data,
                       size_t bytes)
{
    if (reassembly->unexpected)
        memcpy(lc_reassembly_space(reassembly), data, bytes);
    else if (reassembly->message)
        lc_unpack(&reassembly->message->buffer, reassembly->offset, data, bytes);
    lc_reassembly_advance(family, peer, reassembly, bytes);
}

void lc_reassembly_advance(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, size_t bytes)
{
    assert(reassembly->open && bytes <= reassembly->total - reassembly->offset);
    reassembly->offset += bytes;
    if (reassembly->offset < reassembly->total)
        return;
    lc_reassembly_t ended = *reassembly;
    *reassembly = (lc_reassembly_t){0};
    if (ended.unexpected && ended.message)
        hand_over(ended.message, ended.unexpected);
    else if (ended.message)
        lc_message_complete(ended.message, COMM_OK);
    else if (ended.unexpected && lc_list_empty(&ended.unexpected->link))
        lc_unexpected_free(family, peer, ended.unexpected); /* the receive that matched it has been abandoned */
    else if (ended.unexpected)
        ended.unexpected->reassembly = NULL;
}

void lc_reassembly_fail(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, int status)
{
    if (reassembly->unexpected)
        lc_unexpected_free(family, peer, reassembly->unexpected);
    if (reassembly->message)
        lc_message_complete(reassembly->message, status);
    *reassembly = (lc_reassembly_t){0};
}
