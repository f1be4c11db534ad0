/* The paths by which a message travels. A path has functions to start a message, to advance the messages under way, and
 * to withdraw one. */
#ifndef LC_PATHS_H
#define LC_PATHS_H

#include "message/checksum.h"
#include "message/match.h"

/* Creates a new family's state for messages, and registers the paths, so that set-up can exchange messages. Returns
 * false if out of memory. */
bool lc_paths_attach(comm_t *root);

/* Frees what lc_paths_attach made, and all peers. Call it when no message is left. It does nothing if attaching
 * failed. */
void lc_paths_detach(lc_family_t *family);

/* Returns whether the backend has a transfer under way on a user's buffer. It may then read or write that buffer now,
 * or the next time it is called. */
bool lc_backend_has_users_buffer(const lc_family_t *family);

/* The functions that the watchdog calls for messages: see lc_watched_t. */
void lc_messages_fail_orphans(lc_watched_t *watched, uint64_t now);
void lc_messages_list_pending(lc_watched_t *watched, lc_pending_t *pending);
void lc_messages_list_unmatched(comm_t *comm, int rank, lc_pending_t *pending);

void lc_self_start(lc_message_t *message);
/* Delivers the queued sends from this rank to itself, as unexpected messages if their receives aren't started. */
void lc_self_flush(lc_family_t *family, lc_peer_t *self);

void lc_shm_start(lc_message_t *message);
void lc_shm_progress(lc_family_t *family);
/* Adds a peer to those that lc_shm_progress serves. It stays among them until it has nothing left to do. */
void lc_shm_watch(lc_family_t *family, lc_peer_t *peer);
void lc_shm_withdraw(lc_message_t *message);

/* Makes sure that no peer goes on reading the buffers of this rank's offered sends. Unclaimed offers are retracted, and
 * their bytes go through the ring if there is room. Offers that a peer is already copying are waited for. */
void lc_shm_retract_offers(lc_family_t *family);

/* Gets the key and size of the next message that lies unread in a peer's ring, for the watchdog's reports. Set *cursor
 * to 0 before the first call. Returns false if there are no more. */
bool lc_shm_next_unread(const lc_peer_t *peer, uint32_t *cursor, lc_key_t *key, size_t *bytes);

/* Returns whether a message counts as large within a host: a user's message of over COMM_SHM_MESSAGE_LIMIT bytes.
 * Normally only its size goes through the ring, and its bytes, the body, go through the backend. */
static inline bool lc_is_large(lc_key_t key, size_t bytes)
{
    return bytes > COMM_SHM_MESSAGE_LIMIT && LC_KEY_SPACE(key) == LC_SPACE_USER;
}

/* Returns whether a large send must put its bytes in the ring instead of sending a body through the backend. That is so
 * if an earlier large message with the same key went through shared memory, the peer hasn't read it yet, and the peer
 * may have posted a backend receive for it. That receive would catch this send's body. */
bool lc_large_must_take_ring(const lc_message_t *send);

void lc_large_send_body(lc_message_t *send);
/* Returns whether a started send's offer was retracted, and a private copy of its bytes now goes through the
 * backend. */
bool lc_large_goes_from_copy(const lc_message_t *send);
void lc_large_expect_body(lc_message_t *receive);
void lc_large_body_follows(lc_message_t *receive, size_t bytes);
void lc_large_no_body_follows(lc_message_t *receive);

enum { LC_ENVELOPE_TAG = 0 };

/* Returns the backend's tag for a key, or -1 if the key has none and its message needs an envelope. */
int lc_tag_of(const comm_t *comm, lc_key_t key);

/* Sets *key to the key that a backend's tag stands for. Returns false if the tag isn't that of a user's message. */
bool lc_key_of_tag(const comm_t *comm, int tag, lc_key_t *key);

/* Returns how many tags the backend has for lanes. A lane with a tag from this number on uses envelopes. */
uint32_t lc_lane_tag_limit(const comm_t *comm);

/* Checks that this thread may call the backend, and counts the message if it is a send to another host. Call it when a
 * message has been started on the tagged path or the envelope path. */
static inline void lc_note_backend_message(const lc_message_t *message)
{
    lc_family_t *family = message->comm->family;
    if (family->backend.checks_thread)
        lc_backend_check_thread(message->comm);
    family->messages->sent_off_host += message->flags & LC_SEND && message->key.context <= LC_LAST_CONTEXT &&
                                       family->hosts.host_of && !lc_is_on_this_host(family, message->peer->rank);
}

/* Wakes the peer if it is a thread rank. Call it after starting a transfer, which may have completed the matching
 * transfer that the peer is waiting for. */
static inline void lc_wake_thread_peer(const lc_family_t *family, const lc_peer_t *peer)
{
    if (family->thread.registry)
        lc_registry_wake(family->thread.registry, lc_seat_of(&family->thread, peer->rank));
}

/* Returns whether the backend can send this strided buffer as it is, so that latcomm needn't pack it. */
bool lc_tagged_takes_strides(const lc_message_t *send, const comm_buffer_t *buffer);

/* Allocates a tagged message's peer, `extra` and backend transfer now, so that its first start doesn't have to. */
int lc_tagged_prepare(lc_message_t *message, const char *call);

void lc_tagged_start(lc_message_t *message);
void lc_tagged_progress(lc_family_t *family);
void lc_tagged_withdraw(lc_message_t *message);
bool lc_tagged_has_users_buffer(const lc_message_t *message);

/* Cancels a receive that is posted to the backend. Returns false if a message had already matched it. The receive is
 * complete afterwards in either case. */
bool lc_tagged_cancel(lc_message_t *receive);

void lc_envelope_start(lc_message_t *message);
void lc_envelope_progress(lc_family_t *family);
void lc_envelope_withdraw(lc_message_t *message);
bool lc_envelope_has_users_buffer(const lc_message_t *message);
/* Returns whether any connection has sends that the backend hasn't finished, or is still owed a credit. */
bool lc_envelopes_unsent(const lc_family_t *family);
/* Returns the peer whose connection is `node`, a node in the family's list of connections. */
lc_peer_t *lc_connection_peer(const lc_list_t *node);
/* Fails all messages under way on a peer's envelope connection with `status`. The connection carries no later ones. */
void lc_connection_break(lc_family_t *family, lc_peer_t *peer, int status);
void lc_connection_destroy(lc_family_t *family, lc_peer_t *peer);

enum { LC_PAYLOAD, LC_CHECKSUM }; /* the indices of the two parts of a message in checking mode */

void lc_checked_start(lc_message_t *message);

#endif
