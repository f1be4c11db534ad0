/* The ways in which a message travels. Each starts one, advances those under way, and withdraws one after a failure. */
#ifndef LC_PATHS_H
#define LC_PATHS_H

#include "core/family.h"

typedef enum {
    LC_PATH_SELF,
    LC_PATH_SHM,
    LC_PATH_TAGGED,   /* the backend matches it */
    LC_PATH_ENVELOPE, /* the backend carries one connection, and latcomm matches */
    LC_PATH_CHECKED   /* checking mode: a payload and its checksum, each on one of the above */
} lc_path_t;

/* A shorter tagged receive goes through a buffer on the host. */
enum { LC_SHORT_BYTES = 16 << 10 };

enum { LC_FEWEST_TAGS = 32768, LC_ENVELOPE_TAG = 0 };

/* A key's path holds its displacement, as the digits of one number, and above that its space. */
#define LC_DISPLACEMENT_BASE (2 * COMM_MAX_DISPLACEMENT + 1)
#define LC_DISPLACEMENT_BITS 60
#define LC_KEY_SPACE(key) ((lc_space_t)((key).path >> LC_DISPLACEMENT_BITS & 7))

/* Marks what travels beside a message with the same key. They take the top bits of the context. */
#define LC_KEY_SIZE_NOTE (1U << 31)
#define LC_KEY_BODY (1U << 30)
#define LC_KEY_CHECKSUM (1U << 29)
#define LC_LAST_CONTEXT (LC_KEY_CHECKSUM - 1)

typedef struct {
    uint64_t sequence;
    uint32_t crc, unused;
} lc_checksum_t;

typedef struct lc_message_extra {
    lc_message_t *owner;
    char *failure; /* a sentence, where the status alone doesn't tell */

    comm_transfer_t *transfer;
    bool in_transfer;
    char *staging;
    size_t staging_bytes;

    /* Messages that the owner consists of: a size note, a body, or a payload and its checksum. */
    lc_message_t parts[2];
    int part_count;
    lc_list_t compound_link;
    void (*advance)(lc_message_t *owner);
    uint64_t noted_bytes;
    lc_checksum_t checksum;
    uint64_t turn; /* among the checked receives from this peer */
} lc_message_extra_t;

uint64_t lc_displacement_digits(const int *displacement, int ndim);
void lc_key_displacement(lc_key_t key, int displacement[COMM_MAX_DIMS]);

/* "receive of 768 bytes from rank 1 on HOST, tag 0, route shm". */
void lc_message_describe(const lc_message_t *message, char *text, size_t capacity);
void lc_key_describe(lc_key_t key, bool negate, char *text, size_t capacity);

static inline void lc_message_complete(lc_message_t *message, int status)
{
    message->status = status;
    message->active = false;
    lc_list_remove(&message->active_link);
    message->comm->family->activity++;
}

/* Completes it with a sentence of its own. */
__attribute__((format(printf, 3, 4))) void lc_message_fail(lc_message_t *message, int status, const char *format, ...);

/* Withdraws a started message from its path, and completes it with `status`. */
void lc_message_abandon(lc_message_t *message, int status);

/* NULL if out of memory; the message has then failed. */
lc_message_extra_t *lc_message_extra(lc_message_t *message);

/* Part `index` of the owner, which has its extra: the same peer and key, with `mark` set. Made on first use. */
lc_message_t *lc_message_part(lc_message_t *owner, int index, unsigned flags, uint32_t mark);

/* Has `advance` called in each round of progress, until it calls lc_compound_complete. */
void lc_compound_watch(lc_message_t *owner, void (*advance)(lc_message_t *owner));

/* Completes the owner as `part` did, or with `status` if the part went well. */
void lc_compound_complete(lc_message_t *owner, const lc_message_t *part, int status);

/* Dense memory of `bytes` that the message keeps; NULL as for lc_message_extra. */
char *lc_message_staging(lc_message_t *message, size_t bytes);

/* For memory that the backend may still be using. */
void lc_message_forsake_staging(lc_message_t *message);

void lc_self_start(lc_message_t *message);
void lc_self_flush(lc_family_t *family, lc_peer_t *self);

void lc_shm_start(lc_message_t *message);
void lc_shm_progress(lc_family_t *family);
void lc_shm_watch(lc_family_t *family, lc_peer_t *peer);
void lc_shm_withdraw(lc_message_t *message);

/* For reports: walks the messages that lie unread in a peer's ring. *cursor starts at 0. */
bool lc_shm_next_unread(const lc_peer_t *peer, uint32_t *cursor, lc_key_t *key, size_t *bytes);

/* A user's message over COMM_SHM_MESSAGE_LIMIT within a host: its size takes the ring, its body the backend. */
static inline bool lc_is_large(lc_key_t key, size_t bytes)
{
    return bytes > COMM_SHM_MESSAGE_LIMIT && LC_KEY_SPACE(key) == LC_SPACE_USER;
}

void lc_large_send_body(lc_message_t *send);
void lc_large_expect_body(lc_message_t *receive);
void lc_large_announced(lc_message_t *receive, size_t bytes);
void lc_large_not_needed(lc_message_t *receive);

/* The backend's tag for a key, or -1 if it needs an envelope. */
int lc_tag_of(const comm_t *comm, lc_key_t key);

/* The reverse; false for a tag that isn't a user's. */
bool lc_key_of_tag(const comm_t *comm, int tag, lc_key_t *key);

/* Whether the backend would take this buffer unpacked. */
bool lc_tagged_takes_strides(const lc_message_t *send, const comm_buffer_t *buffer);

void lc_tagged_start(lc_message_t *message);
void lc_tagged_progress(lc_family_t *family);
void lc_tagged_withdraw(lc_message_t *message);

/* False if a message had already matched the receive, which is then complete. */
bool lc_tagged_cancel(lc_message_t *receive);

void lc_envelope_start(lc_message_t *message);
void lc_envelope_progress(lc_family_t *family);
void lc_envelope_withdraw(lc_message_t *message);
bool lc_envelopes_unsent(const lc_family_t *family);
lc_peer_t *lc_connection_peer(const lc_list_t *node); /* of a node in the family's connections */
void lc_connection_count_listener(lc_peer_t *peer, int change);
void lc_connection_break(lc_family_t *family, lc_peer_t *peer, int status);
void lc_connection_destroy(lc_family_t *family, lc_peer_t *peer);

void lc_checked_start(lc_message_t *message);
uint32_t lc_buffer_crc(const comm_buffer_t *buffer, size_t bytes);

/* At the wait for a checked send that went well: whether its buffer is as it was at the start. */
int lc_checked_verify_send(const lc_message_t *send, const char *call);

#endif
