/* What the watchdog does with messages: it fails those whose peers are gone, and lists those that a wait is stuck on.
 */
#include "path/paths.h"

enum { MOST_UNMATCHED_LISTED = 4 };

void lc_messages_fail_orphans(lc_watched_t *watched, uint64_t now)
{
    lc_messages_t *messages = LC_CONTAINER(watched, lc_messages_t, watched);
    lc_family_t *family = messages->family;
    uint64_t activity = family->progress.activity;
    /* Failing one message can complete others, so the walk starts anew each time. It goes backwards, since a compound
     * message comes after its parts in the list, and must be failed before them. */
    for (lc_list_t *node = messages->started.previous; node != &messages->started;) {
        lc_message_t *message = LC_CONTAINER(node, lc_message_t, active_link);
        const char *fate = lc_peer_fate(family, message->peer->rank, now);
        if (!fate) {
            node = node->previous;
            continue;
        }
        lc_message_abandon(message, COMM_ERR_PEER);
        lc_message_fail(message, COMM_ERR_PEER, "that rank %s", fate);
        /* The activity counter is put back. Otherwise this failure would count as traffic, and delay noticing that the
         * next peer is gone. */
        family->progress.activity = activity;
        node = messages->started.previous;
    }
    LC_LIST_EACH (node, &messages->connections) {
        lc_peer_t *peer = lc_connection_peer(node);
        if (lc_peer_fate(family, peer->rank, now))
            lc_connection_break(family, peer, COMM_ERR_PEER);
    }
}

typedef struct {
    comm_t *comm;
    int rank, count;
    lc_pending_t *pending;
} unmatched_t;

static void add_unmatched(unmatched_t *list, lc_key_t key, size_t bytes)
{
    if (key.context > LC_LAST_CONTEXT || list->count++ >= MOST_UNMATCHED_LISTED)
        return;
    char *text = list->pending->text;
    lc_append(text, LC_ERROR_BYTES, "\n    unmatched from that rank: %zu bytes", bytes);
    lc_key_describe(key, false, text, LC_ERROR_BYTES);
    if (LC_KEY_SPACE(key) != LC_SPACE_USER)
        lc_append(text, LC_ERROR_BYTES, " of a collective or a plan");
    if (key.context != list->comm->context)
        lc_append(text, LC_ERROR_BYTES, ", on another communicator");
}

static void probe_backend(unmatched_t *list)
{
    comm_t *comm = list->comm;
    int tag = 0;
    size_t bytes = 0;
    lc_key_t key;
    if (!comm->family->backend.matches || !lc_backend(comm)->probe || !comm->channel ||
        !lc_backend(comm)->probe(comm->channel, list->rank, &tag, &bytes))
        return;
    if (tag == LC_ENVELOPE_TAG)
        lc_append(list->pending->text, LC_ERROR_BYTES,
                  "\n    unmatched from that rank: an envelope, for a large tag or displacement");
    else if (lc_key_of_tag(comm, tag, &key))
        add_unmatched(list, key, bytes);
    else
        add_unmatched(list, (lc_key_t){(uint64_t)LC_SPACE_LANE << LC_DISPLACEMENT_BITS, 0, comm->context}, bytes);
}

void lc_messages_list_unmatched(comm_t *comm, int rank, lc_pending_t *pending)
{
    unmatched_t list = {comm, rank, 0, pending};
    lc_peer_t *peer = lc_peer(comm->family, lc_global_rank(comm, rank));
    if (!peer)
        return;
    LC_LIST_EACH (node, &peer->unexpected)
        add_unmatched(&list, LC_CONTAINER(node, lc_unexpected_t, link)->key,
                      LC_CONTAINER(node, lc_unexpected_t, link)->bytes);
    lc_key_t key;
    size_t bytes = 0;
    for (uint32_t cursor = 0; lc_shm_next_unread(peer, &cursor, &key, &bytes);)
        add_unmatched(&list, key, bytes);
    probe_backend(&list);
    if (list.count > MOST_UNMATCHED_LISTED)
        lc_append(pending->text, sizeof pending->text, "\n    and %d more unmatched",
                  list.count - MOST_UNMATCHED_LISTED);
}

void lc_messages_list_pending(lc_watched_t *watched, lc_pending_t *pending)
{
    const lc_messages_t *messages = LC_CONTAINER(watched, lc_messages_t, watched);
    const lc_peer_t *last_peer = NULL;
    LC_LIST_EACH (node, &messages->started) {
        const lc_message_t *message = LC_CONTAINER(node, lc_message_t, active_link);
        if (message->flags & LC_UNCHECKED || !lc_pending_add(pending))
            continue;
        lc_message_describe(message, pending->text, sizeof pending->text);
        if (message->peer != last_peer)
            lc_list_unmatched(message->comm, message->rank, pending);
        last_peer = message->peer;
    }
    if (!messages->family->watchdog.has_retired || pending->count)
        return;
    LC_LIST_EACH (node, &messages->connections)
        if (lc_pending_add(pending))
            lc_append(pending->text, sizeof pending->text,
                      "sends that global rank %d has yet to receive, route backend", lc_connection_peer(node)->rank);
}
