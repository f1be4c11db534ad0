/* Choosing a message's path, and registering the paths with the layers below. */
#include "path/rendezvous.h"

#include <stdlib.h>

static lc_path_t unchecked_path(const lc_message_t *message)
{
    const lc_family_t *family = message->comm->family;
    bool shares = !(message->flags & LC_BACKEND_ONLY) &&
                  lc_member_index(family, lc_global_rank(message->comm, message->rank)) >= 0;
    if (message->rank == message->comm->rank &&
        (!(message->flags & LC_LOOPBACK) || (!shares && family->backend.limits.cannot_send_to_self)))
        return LC_PATH_SELF;
    if (shares)
        return LC_PATH_SHM;
    return lc_tag_of(message->comm, message->key) >= 0 ? LC_PATH_TAGGED : LC_PATH_ENVELOPE;
}

static lc_path_t choose(const lc_message_t *message)
{
    bool checked = lc_settings(message->comm)->verify && !(message->flags & LC_UNCHECKED);
    return checked ? LC_PATH_CHECKED : unchecked_path(message);
}

static comm_route_t route(const lc_message_t *message, const comm_buffer_t *buffer)
{
    const lc_family_t *family = message->comm->family;
    size_t bytes = buffer->block * buffer->count;
    lc_path_t path = unchecked_path(message);
    if (path == LC_PATH_SELF)
        return (comm_route_t){COMM_ROUTE_SELF, message->flags & LC_LOOPBACK ? "the backend can't loop back" : ""};
    if (lc_large_goes_from_copy(message))
        return (comm_route_t){COMM_ROUTE_BACKEND, "its receiver was late, and shared memory is short of room"};
    if (path == LC_PATH_SHM &&
        (!lc_is_large(message->key, bytes) || (message->flags & LC_SEND && message->rank != message->comm->rank &&
                                               bytes <= COMM_ONE_COPY_LIMIT && lc_lies_in_own_slice(family, buffer))))
        return (comm_route_t){COMM_ROUTE_SHM, ""};
    if (path == LC_PATH_SHM)
        return (comm_route_t){COMM_ROUTE_BACKEND, "the message is over COMM_SHM_MESSAGE_LIMIT"};
    if (!lc_is_on_this_host(family, lc_global_rank(message->comm, message->rank)))
        return (comm_route_t){COMM_ROUTE_BACKEND, "the peer is on another host"};
    return (comm_route_t){COMM_ROUTE_BACKEND, family->shared.is_usable ? "there is no room in shared memory"
                                                                       : family->shared.no_shm_reason};
}

/* A message in checking mode has nothing of its own to withdraw. Only its two parts, the payload and the checksum,
 * travel, and lc_message_abandon withdraws those. */
static void withdraw_nothing(lc_message_t *message)
{
    (void)message;
}

static const lc_paths_t paths = {.choose = choose,
                                 .route = route,
                                 .start = {[LC_PATH_SELF] = lc_self_start,
                                           [LC_PATH_SHM] = lc_shm_start,
                                           [LC_PATH_TAGGED] = lc_tagged_start,
                                           [LC_PATH_ENVELOPE] = lc_envelope_start,
                                           [LC_PATH_CHECKED] = lc_checked_start},
                                 .withdraw = {[LC_PATH_SELF] = lc_shm_withdraw,
                                              [LC_PATH_SHM] = lc_shm_withdraw,
                                              [LC_PATH_TAGGED] = lc_tagged_withdraw,
                                              [LC_PATH_ENVELOPE] = lc_envelope_withdraw,
                                              [LC_PATH_CHECKED] = withdraw_nothing},
                                 .body_follows = lc_large_body_follows,
                                 .no_body_follows = lc_large_no_body_follows};

static bool has_long_message(const lc_messages_t *messages)
{
    LC_LIST_EACH (node, &messages->started)
        if (lc_is_long(LC_CONTAINER(node, lc_message_t, active_link)))
            return true;
    return false;
}

static void advance(lc_task_t *task)
{
    lc_messages_t *messages = LC_CONTAINER(task, lc_messages_t, task);
    if (!lc_list_empty(&messages->busy_peers))
        lc_shm_progress(messages->family);
    if (!lc_list_empty(&messages->tagged))
        lc_tagged_progress(messages->family);
    if (!lc_list_empty(&messages->connections))
        lc_envelope_progress(messages->family);
    LC_LIST_EACH (node, &messages->compounds) {
        lc_message_extra_t *extra = LC_CONTAINER(node, lc_message_extra_t, compound_link);
        extra->advance(extra->owner);
    }
    task->polls_backend = !lc_list_empty(&messages->tagged) || !lc_list_empty(&messages->connections);
    if (task->in_background)
        task->in_background = has_long_message(messages);
}

bool lc_paths_attach(comm_t *root)
{
    lc_messages_t *messages = malloc(sizeof *messages);
    lc_peer_t **peers = calloc((size_t)root->size, sizeof(lc_peer_t *));
    if (!messages || !peers) {
        free(messages);
        free(peers);
        return false;
    }
    *messages = (lc_messages_t){.task.advance = advance,
                                .paths = &paths,
                                .family = root->family,
                                .peers = peers,
                                .watched = {.fail_orphans = lc_messages_fail_orphans,
                                            .list_pending = lc_messages_list_pending,
                                            .list_unmatched = lc_messages_list_unmatched}};
    lc_list_t *lists[] = {&messages->busy_peers, &messages->tagged,  &messages->connections,
                          &messages->compounds,  &messages->started, &messages->all_peers};
    for (size_t i = 0; i < sizeof lists / sizeof(lc_list_t *); i++)
        lc_list_init(lists[i]);
    lc_task_add(root, &messages->task);
    lc_watchdog_add(root, &messages->watched);
    root->family->messages = messages;
    return true;
}

void lc_paths_detach(lc_family_t *family)
{
    lc_messages_t *messages = family->messages;
    if (!messages)
        return;
    LC_LIST_EACH (node, &messages->all_peers) {
        lc_connection_destroy(family, LC_CONTAINER(node, lc_peer_t, link));
        lc_peer_destroy(family, LC_CONTAINER(node, lc_peer_t, link));
    }
    lc_task_remove(&messages->task);
    lc_list_remove(&messages->watched.link);
    free(messages->peers);
    free(messages);
    family->messages = NULL;
}

bool lc_backend_has_users_buffer(const lc_family_t *family)
{
    LC_LIST_EACH (node, &family->messages->started) {
        const lc_message_t *message = LC_CONTAINER(node, lc_message_t, active_link);
        if ((message->path == LC_PATH_TAGGED && lc_tagged_has_users_buffer(message)) ||
            (message->path == LC_PATH_ENVELOPE && lc_envelope_has_users_buffer(message)))
            return true;
    }
    return false;
}
