/* Describes messages in words, for errors and the watchdog's reports. */
#include "message/peer.h"

const char *comm_route_name(comm_route_kind_t kind)
{
    static const char *const names[] = {"none", "self",      "shm",    "backend", "device",
                                        "ipc",  "gpu-aware", "staged", "nccl"};
    return (size_t)kind < sizeof names / sizeof *names ? names[kind] : "unknown";
}

void lc_message_describe(const lc_message_t *message, char *text, size_t capacity)
{
    bool is_send = message->flags & LC_SEND;
    if (message->label)
        lc_append(text, capacity, "%s: ", message->label);
    lc_append(text, capacity, "%s of %zu bytes %s rank %d", is_send ? "send" : "receive", message->bytes,
              is_send ? "to" : "from", message->rank);
    if (lc_global_rank(message->comm, message->rank) != message->rank)
        lc_append(text, capacity, " (global %d)", lc_global_rank(message->comm, message->rank));
    if (message->comm->family->hosts.names)
        lc_append(text, capacity, " on %s", comm_host_name(message->comm, message->rank));
    lc_key_describe(message->key, !is_send, text, capacity);
    lc_append(text, capacity, ", route %s", comm_route_name(lc_buffer_route(message, &message->buffer).kind));
}

int lc_message_report(const lc_message_t *message, const char *call)
{
    char text[LC_ERROR_BYTES] = "";
    const char *peers_end = lc_peer_known_end(message->comm->family, lc_global_rank(message->comm, message->rank));
    lc_message_describe(message, text, sizeof text);
    if (message->extra && message->extra->failure)
        lc_append(text, sizeof text, ": %s", message->extra->failure);
    else if (message->status == COMM_ERR_LENGTH && message->sent_bytes == SIZE_MAX)
        lc_append(text, sizeof text, ": the matching send has more; COMM_VERIFY=1 names its size");
    else if (message->status == COMM_ERR_LENGTH)
        lc_append(text, sizeof text, ": the matching send has %zu bytes", message->sent_bytes);
    else if (message->status == COMM_ERR_MEMORY)
        lc_append(text, sizeof text, ": out of memory");
    else if (message->status == COMM_ERR_PEER && peers_end)
        lc_append(text, sizeof text, ": that rank %s", peers_end);
    else
        lc_append(text, sizeof text, ": it was given up after an earlier failure on one end");
    return lc_fail(message->comm, message->status, call, "%s", text);
}
