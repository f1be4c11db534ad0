/* The ways in which a message travels. Each can start one, advance those under way, and withdraw one. */
#ifndef LC_PATHS_H
#define LC_PATHS_H

#include "message/checksum.h"
#include "message/match.h"

/* Gives a new family its messages, so that set-up can begin. False if out of memory. */
bool lc_paths_attach(comm_t *root);

/* Call it when no message is left. It does nothing if attaching failed. */
void lc_paths_detach(lc_family_t *family);

/* Whether the backend is reading or writing a buffer of the user's, or would if it were called. */
bool lc_backend_has_users_buffer(const lc_family_t *family);

/* The functions that the watchdog calls for messages: see lc_watched_t. */
void lc_messages_fail_orphans(lc_watched_t *watched, uint64_t now);
void lc_messages_list_pending(lc_watched_t *watched, lc_pending_t *pending);
void lc_messages_list_unmatched(comm_t *comm, int rank, lc_pending_t *pending);

void lc_self_start(lc_message_t *message);
void lc_self_flush(lc_family_t *family, lc_peer_t *self);

void lc_shm_start(lc_message_t *message);
void lc_shm_progress(lc_family_t *family);
void lc_shm_watch(lc_family_t *family, lc_peer_t *peer);
void lc_shm_withdraw(lc_message_t *message);

/* Copies all offered sends into shared memory, so that no peer reads their buffers any more. */
void lc_shm_retract_offers(lc_family_t *family);

/* For reports: walks the messages that lie unread in a peer's ring. *cursor starts at 0. */
bool lc_shm_next_unread(const lc_peer_t *peer, uint32_t *cursor, lc_key_t *key, size_t *bytes);

/* A user's message over COMM_SHM_MESSAGE_LIMIT within a host: its size takes the ring, its body the backend. */
static inline bool lc_is_large(lc_key_t key, size_t bytes)
{
    return bytes > COMM_SHM_MESSAGE_LIMIT && LC_KEY_SPACE(key) == LC_SPACE_USER;
}

/* Whether the peer has yet to read an earlier large message with this key that has no body, and may have posted that
 * one's receive to the backend, where it would catch this one's body. */
bool lc_large_must_take_ring(const lc_message_t *send);

void lc_large_send_body(lc_message_t *send);
bool lc_large_goes_from_copy(const lc_message_t *send);
void lc_large_expect_body(lc_message_t *receive);
void lc_large_body_follows(lc_message_t *receive, size_t bytes);
void lc_large_no_body_follows(lc_message_t *receive);

enum { LC_ENVELOPE_TAG = 0 };

/* The backend's tag for a key, or -1 if it needs an envelope. */
int lc_tag_of(const comm_t *comm, lc_key_t key);

/* The reverse; false for a tag that isn't a user's. */
bool lc_key_of_tag(const comm_t *comm, int tag, lc_key_t *key);

/* The tags of LC_SPACE_LANE below this one are matched by the backend. */
uint32_t lc_lane_tag_limit(const comm_t *comm);

/* Call it when a message has been started on either of the backend's paths. */
static inline void lc_note_backend_message(const lc_message_t *message)
{
    lc_family_t *family = message->comm->family;
    if (family->backend.checks_thread)
        lc_backend_check_thread(message->comm);
    family->messages->sent_off_host += message->flags & LC_SEND && message->key.context <= LC_LAST_CONTEXT &&
                                       family->hosts.host_of && !lc_is_on_this_host(family, message->peer->rank);
}

/* Call it after the backend has started a transfer, which may have completed the other end's. */
static inline void lc_wake_thread_peer(const lc_family_t *family, const lc_peer_t *peer)
{
    if (family->thread.registry)
        lc_registry_wake(family->thread.registry, lc_seat_of(&family->thread, peer->rank));
}

/* Whether the backend would take this buffer unpacked. */
bool lc_tagged_takes_strides(const lc_message_t *send, const comm_buffer_t *buffer);

/* Makes what the message's first start would otherwise have to allocate. */
int lc_tagged_prepare(lc_message_t *message, const char *call);

void lc_tagged_start(lc_message_t *message);
void lc_tagged_progress(lc_family_t *family);
void lc_tagged_withdraw(lc_message_t *message);
bool lc_tagged_has_users_buffer(const lc_message_t *message);

/* False if a message had already matched the receive, which is then complete. */
bool lc_tagged_cancel(lc_message_t *receive);

void lc_envelope_start(lc_message_t *message);
void lc_envelope_progress(lc_family_t *family);
void lc_envelope_withdraw(lc_message_t *message);
bool lc_envelope_has_users_buffer(const lc_message_t *message);
bool lc_envelopes_unsent(const lc_family_t *family);
lc_peer_t *lc_connection_peer(const lc_list_t *node); /* of a node in the list of connections */
void lc_connection_break(lc_family_t *family, lc_peer_t *peer, int status);
void lc_connection_destroy(lc_family_t *family, lc_peer_t *peer);

enum { LC_PAYLOAD, LC_CHECKSUM }; /* the parts of a checked message */

void lc_checked_start(lc_message_t *message);

#endif
