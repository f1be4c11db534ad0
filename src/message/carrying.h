/* What the message layer and the paths that carry messages know of each other. The paths register a table, so that
 * calls go only from them to here. */
#ifndef LC_CARRYING_H
#define LC_CARRYING_H

#include "core/family.h"
#include "message/message.h"

typedef struct {
    lc_path_t (*choose)(const lc_message_t *message);
    comm_route_t (*route)(const lc_message_t *message, const comm_buffer_t *buffer);
    void (*start[LC_PATH_COUNT])(lc_message_t *message);
    void (*withdraw[LC_PATH_COUNT])(lc_message_t *message);
    /* Called when a receive is matched with a large message, of which only the size has come. The body takes the
     * backend. */
    void (*body_follows)(lc_message_t *receive, size_t bytes);
    /* Called when a receive that has its `extra` is matched with a message that has no such body. */
    void (*no_body_follows)(lc_message_t *receive);
} lc_paths_t;

/* A family's messages. */
typedef struct lc_messages {
    lc_task_t task;       /* moves them all */
    lc_list_t busy_peers; /* the peers whose rings have something to send or to receive */
    lc_list_t tagged;     /* messages that the backend is moving */
    lc_list_t connections;
    lc_list_t compounds; /* messages that wait for their parts */
    lc_list_t started;   /* all that aren't done */
    const lc_paths_t *paths;
    lc_family_t *family;
    struct lc_peer **peers; /* by global rank; NULL until this rank first sends to that one or receives from it */
    lc_list_t all_peers;
    lc_watched_t watched;
    uint64_t sent_off_host;
} lc_messages_t;

/* Below this size MPI sends eagerly, so the progress thread has nothing to add. */
enum { LC_SHORT_BYTES = 16 << 10 };

static inline bool lc_is_long(const lc_message_t *message)
{
    return message->bytes >= LC_SHORT_BYTES;
}

/* What checking mode sends beside a message. */
typedef struct {
    uint64_t sequence, bytes;
    uint32_t crc, unused;
} lc_checksum_t;

typedef struct lc_message_extra {
    lc_message_t *owner;
    char *failure; /* the error message, where the status alone doesn't say enough */

    comm_transfer_t *transfer;
    char *staging;
    size_t staging_bytes;

    /* A compound message consists of parts: the body of a large one, or the payload and checksum of a checked one. */
    lc_message_t parts[2];
    int part_count;
    lc_list_t compound_link;
    void (*advance)(lc_message_t *owner);
    lc_checksum_t checksum;
    uint64_t turn; /* its number among the checked receives from this peer */
} lc_message_extra_t;

/* Appends, for example, "receive of 768 bytes from rank 1 on HOST, tag 0, route shm". */
void lc_message_describe(const lc_message_t *message, char *text, size_t capacity);

static inline void lc_message_complete(lc_message_t *message, int status)
{
    message->status = status;
    message->active = false;
    lc_list_remove(&message->active_link);
    lc_note_activity(message->comm);
}

/* Completes a message with a failure, and keeps the formatted text for its wait. */
__attribute__((format(printf, 3, 4))) void lc_message_fail(lc_message_t *message, int status, const char *format, ...);

/* Withdraws a started message from its path, and completes it with `status`. */
void lc_message_abandon(lc_message_t *message, int status);

/* Makes the message's `extra` if it has none. Returns NULL if out of memory, and the message has then failed. */
lc_message_extra_t *lc_message_extra(lc_message_t *message);

/* Returns part `index` of a compound message, which must have its `extra`. The part is made on first use, with the
 * owner's peer and with `mark` added to the owner's key. */
lc_message_t *lc_message_part(lc_message_t *owner, int index, unsigned flags, uint32_t mark);

/* Has `advance` called in each round of progress, until it calls lc_compound_complete. */
void lc_compound_watch(lc_message_t *owner, void (*advance)(lc_message_t *owner));

/* Completes the owner with the failure of `part`, or with `status` if the part went well. */
void lc_compound_complete(lc_message_t *owner, const lc_message_t *part, int status);

/* Returns a contiguous staging buffer that the message keeps for its later starts. It is NULL if out of memory, and the
 * message has then failed. */
char *lc_message_staging(lc_message_t *message, size_t bytes);

/* Frees the staging buffer, if any, of a message that has its `extra`. */
void lc_message_return_staging(lc_message_t *message);

/* Leaks the staging buffer, because the backend may still be using it. */
void lc_message_forsake_staging(lc_message_t *message);

#endif
