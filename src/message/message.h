/* One end of a message, a send or a receive, whichever path carries it. Higher layers embed an lc_message_t in their
 * own structs. */
#ifndef LC_MESSAGE_H
#define LC_MESSAGE_H

#include "core/communicator.h"
#include "message/key.h"

/* The paths by which a message can travel. src/path has a file for each. */
typedef enum {
    LC_PATH_SELF,
    LC_PATH_SHM,
    LC_PATH_TAGGED,   /* the backend matches the message by a tag */
    LC_PATH_ENVELOPE, /* the backend carries one ordered stream to the peer, and latcomm does the matching */
    LC_PATH_CHECKED,  /* checking mode: the payload and its checksum each take one of the paths above */
    LC_PATH_COUNT
} lc_path_t;

/* The flags of a message. */
enum {
    LC_RECV = 0,
    LC_SEND = 1,
    /* A message to this rank itself goes through shared memory or the backend, as one to a neighbour would. */
    LC_LOOPBACK = 2,
    /* The receive accepts a message that is shorter than its buffer. */
    LC_ALLOW_SHORT = 4,
    /* The message doesn't use shared memory. Both ends must set this flag. */
    LC_BACKEND_ONLY = 8,
    /* The message carries a part of another message, so checking mode adds no checksum for it. */
    LC_UNCHECKED = 16,
    /* The buffer is latcomm's, not the user's. Its owner leaks it if the backend may still use it after the message is
     * withdrawn. */
    LC_LIBRARY_BUFFER = 32,
    /* The send is on offer: its receiver may copy straight from its buffer. See path/rendezvous.h. */
    LC_OFFERED = 64,
    /* The send's offer was taken back because nobody claimed it, so its bytes are sent from a copy instead. */
    LC_RETRACTED = 128
};

typedef struct lc_message {
    lc_list_t link;        /* in one of its path's queues while the message is started */
    lc_list_t active_link; /* in the family's list of started messages */
    lc_key_t key;
    comm_t *comm;
    struct lc_peer *peer;
    comm_buffer_t buffer;
    size_t bytes;
    /* For a receive, the size of the matching send. It is SIZE_MAX if the send is only known to be too long. */
    size_t sent_bytes;
    size_t moved;       /* the message's progress, in a form that each path defines for itself */
    uint64_t reference; /* see lc_message_send_reference; 0 for a message that carries its bytes */
    const char *label;  /* the message's name in errors and in the watchdog's reports; may be NULL */
    int rank;           /* the peer's rank in `comm` */
    int status;
    uint8_t flags;
    uint8_t path; /* an lc_path_t */
    bool active;
    /* State that only the backend's paths, large messages, checking mode and failures need; NULL until first needed. */
    struct lc_message_extra *extra;
} lc_message_t;

/* Initialises a message, which is cheap and can't fail. `label` must outlive the message. */
void lc_message_init(lc_message_t *message, comm_t *comm, unsigned flags, int rank, lc_space_t space, uint32_t tag,
                     const char *label);

/* Adds a displacement to the message's key. Both ends pass the displacement as the sender sees it. */
void lc_message_displace(lc_message_t *message, const int *displacement, int ndim);

/* Starts a message whose `buffer` is already set. It is the common part of lc_message_start and
 * lc_message_send_reference. */
void lc_message_launch(lc_message_t *message, uint64_t reference);

/* Starts a message. The buffer may differ from start to start. A failure shows in lc_message_result. */
static inline void lc_message_start(lc_message_t *message, comm_buffer_t buffer)
{
    message->buffer = buffer;
    lc_message_launch(message, 0);
}

/* Sends only the size of `buffer` and a nonzero `reference`, which tells the receiver where to fetch the bytes. The
 * matching receive completes with its buffer untouched and its `reference` set. The peer must share memory with this
 * rank. */
static inline void lc_message_send_reference(lc_message_t *message, comm_buffer_t buffer, uint64_t reference)
{
    message->buffer = buffer;
    lc_message_launch(message, reference);
}

/* Returns whether the message has completed or failed. The answer can change during lc_progress, lc_wait_step, or the
 * start of any message. */
static inline bool lc_message_done(const lc_message_t *message)
{
    return !message->active;
}

/* Sets comm_error() to a description of a failed message, and returns the message's status. */
int lc_message_report(const lc_message_t *message, const char *call);

/* Returns the status of a message that is done, and sets comm_error() if it failed. */
static inline int lc_message_result(const lc_message_t *message, const char *call)
{
    return message->status == COMM_OK ? COMM_OK : lc_message_report(message, call);
}

/* Waits until the message is done, and returns what lc_message_result does. It also fails if the wait itself does. */
int lc_message_wait(lc_message_t *message, const char *call);

/* Frees what the message holds. A message that is still started is first withdrawn, as far as its path allows. */
void lc_message_destroy(lc_message_t *message);

/* Returns the route that the message would take if it were started with `buffer`. */
comm_route_t lc_buffer_route(const lc_message_t *message, const comm_buffer_t *buffer);

/* Returns the route that the message would take with a contiguous buffer of `bytes` in private memory. */
static inline comm_route_t lc_message_route(const lc_message_t *message, size_t bytes)
{
    return lc_buffer_route(message, &(comm_buffer_t){.block = bytes, .count = 1});
}

/* Returns how many sends this rank has started to ranks of other hosts, including those of lanes. */
uint64_t lc_messages_off_host(const comm_t *comm);

#endif
