/* The interface between the message layer and the paths (src/path) that carry its messages. The paths lie in a higher
 * layer, so the message layer calls them only through the table that they register, lc_paths_t. */
#ifndef LC_CARRYING_H
#define LC_CARRYING_H

#include "core/family.h"
#include "message/message.h"

typedef struct {
    lc_path_t (*choose)(const lc_message_t *message);
    comm_route_t (*route)(const lc_message_t *message, const comm_buffer_t *buffer);
    void (*start[LC_PATH_COUNT])(lc_message_t *message);
    void (*withdraw[LC_PATH_COUNT])(lc_message_t *message);
    /* Called when a receive is matched with a large message, of which only the size has come through the ring. The
     * message's bytes, its body, follow through the backend. */
    void (*body_follows)(lc_message_t *receive, size_t bytes);
    /* Called when a receive is matched with a message whose bytes don't follow as a separate body. The path can then
     * cancel a backend receive that it posted for a body. It is called only if the receive's `extra` is set. */
    void (*no_body_follows)(lc_message_t *receive);
} lc_paths_t;

/* The state of all the messages of one family. */
typedef struct lc_messages {
    lc_task_t task;       /* advances all of the family's messages */
    lc_list_t busy_peers; /* the peers whose rings have something to send or to receive */
    lc_list_t tagged;     /* messages that the backend is moving */
    lc_list_t connections;
    lc_list_t compounds; /* compound messages that wait for their parts: see lc_message_extra_t */
    lc_list_t started;   /* all messages that are started and not yet done */
    const lc_paths_t *paths;
    lc_family_t *family;
    /* The peers, indexed by global rank. An entry is NULL until this rank first sends to that peer or receives from
     * it. */
    struct lc_peer **peers;
    lc_list_t all_peers;
    lc_watched_t watched;
    uint64_t sent_off_host;
} lc_messages_t;

/* A message below this size is short. MPI sends such a message eagerly, so the progress thread needn't advance it. */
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

/* State that only some messages need. It is allocated on first use, and kept until the message is destroyed. */
typedef struct lc_message_extra {
    lc_message_t *owner;
    char *failure; /* the error message, where the status alone doesn't say enough */

    comm_transfer_t *transfer;
    char *staging;
    size_t staging_bytes;

    /* A compound message is carried by other messages, its parts. A large message within a host has one part, which
     * takes its bytes through the backend. A message in checking mode has two: the payload and the checksum. */
    lc_message_t parts[2];
    int part_count;
    lc_list_t compound_link;
    void (*advance)(lc_message_t *owner);
    lc_checksum_t checksum;
    uint64_t turn; /* in checking mode, the receive's number among all those started for this peer */
} lc_message_extra_t;

/* Appends a description of the message to `text`, such as "receive of 768 bytes from rank 1 on HOST, tag 0, route
 * shm". */
void lc_message_describe(const lc_message_t *message, char *text, size_t capacity);

static inline void lc_message_complete(lc_message_t *message, int status)
{
    message->status = status;
    message->active = false;
    lc_list_remove(&message->active_link);
    lc_note_activity(message->comm);
}

/* Completes a message with the failure `status`. The formatted text is kept, for the message's wait to report. */
__attribute__((format(printf, 3, 4))) void lc_message_fail(lc_message_t *message, int status, const char *format, ...);

/* Withdraws a started message from its path, and completes it with `status`. */
void lc_message_abandon(lc_message_t *message, int status);

/* Returns the message's `extra`, and allocates it on first use. If memory runs out, it fails the message and returns
 * NULL. */
lc_message_extra_t *lc_message_extra(lc_message_t *message);

/* Returns part `index` of the compound message `owner`, whose `extra` must exist. The part is made on first use. It has
 * the owner's peer and key, with the bits of `mark` (such as LC_KEY_BODY) set in the key's context. It also has the
 * owner's flags, except LC_ALLOW_SHORT, and `flags` besides. */
lc_message_t *lc_message_part(lc_message_t *owner, int index, unsigned flags, uint32_t mark);

/* Arranges for `advance` to be called on the compound message `owner` in each round of progress, until `advance` calls
 * lc_compound_complete. */
void lc_compound_watch(lc_message_t *owner, void (*advance)(lc_message_t *owner));

/* Completes the compound message `owner`. It takes on the failure of `part` if that part failed, and gets `status`
 * otherwise. */
void lc_compound_complete(lc_message_t *owner, const lc_message_t *part, int status);

/* Returns a contiguous staging buffer of at least `bytes`, which the message keeps for its later starts. If memory runs
 * out, it fails the message and returns NULL. */
char *lc_message_staging(lc_message_t *message, size_t bytes);

/* Frees the message's staging buffer, if it has one. The message's `extra` must exist. */
void lc_message_return_staging(lc_message_t *message);

/* Leaks the message's staging buffer on purpose. Call it when the backend may still be using that buffer. */
void lc_message_forsake_staging(lc_message_t *message);

#endif
