/* Messages from a rank to itself. */
#include "path/paths.h"

static void deliver(lc_family_t *family, lc_message_t *send)
{
    lc_list_remove(&send->link);
    bool delivered = lc_deliver(family, send->peer, send->key, &send->buffer, send->bytes);
    lc_message_complete(send, delivered ? COMM_OK : COMM_ERR_MEMORY);
}

void lc_self_start(lc_message_t *message)
{
    lc_family_t *family = message->comm->family;
    lc_peer_t *self = message->peer;
    if (!(message->flags & LC_SEND)) {
        if (lc_match_unexpected(message))
            return;
        lc_match_post(message);
        lc_message_t *send = lc_find_message(&self->unsent, message->key);
        if (send)
            deliver(family, send);
    } else if (lc_find_message(&self->posted, message->key)) {
        deliver(family, message);
    } else {
        /* The send waits in a queue. Its receive is likely to be started next, and then one copy is enough. */
        lc_list_append(&self->unsent, &message->link);
        lc_shm_watch(family, self);
    }
}

void lc_self_flush(lc_family_t *family, lc_peer_t *self)
{
    LC_LIST_EACH (node, &self->unsent)
        if (LC_CONTAINER(node, lc_message_t, link)->path == LC_PATH_SELF)
            deliver(family, LC_CONTAINER(node, lc_message_t, link));
}
