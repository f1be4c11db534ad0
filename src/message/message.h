/* One end of a message, on whichever route serves its peer. The layers above embed it. */
#ifndef LC_MESSAGE_H
#define LC_MESSAGE_H

#include "core/communicator.h"
#include "message/key.h"

/* The ways in which a message can travel. src/path has a file for each. */
typedef enum {
    LC_PATH_SELF,
    LC_PATH_SHM,
    LC_PATH_TAGGED,   /* the backend matches it */
    LC_PATH_ENVELOPE, /* the backend carries one ordered connection to the peer, and latcomm matches */
    LC_PATH_CHECKED,  /* checking mode: a payload and its checksum, each on one of the above */
    LC_PATH_COUNT
} lc_path_t;

enum {
    LC_RECV = 0,
    LC_SEND = 1,
    LC_LOOPBACK = 2,        /* a message to this rank goes through shared memory or the backend, as if to a neighbour */
    LC_ALLOW_SHORT = 4,     /* a receive may take a shorter message */
    LC_BACKEND_ONLY = 8,    /* it doesn't use shared memory; set on both ends */
    LC_UNCHECKED = 16,      /* part of a message that checking mode has already checked */
    LC_LIBRARY_BUFFER = 32, /* the buffer isn't the user's, and its owner leaks it if the backend won't let go */
    LC_OFFERED = 64,        /* a send whose receiver may copy it from its buffer: see path/rendezvous.h */
    LC_RETRACTED = 128      /* a send whose offer nobody took, and which goes from a copy instead */
};

typedef struct lc_message {
    lc_list_t link;        /* in one queue of its route while started */
    lc_list_t active_link; /* in the family's list of started messages */
    lc_key_t key;
    comm_t *comm;
    struct lc_peer *peer;
    comm_buffer_t buffer;
    size_t bytes;
    size_t sent_bytes;  /* of the matching send, or SIZE_MAX if only known to be more */
    size_t moved;       /* how far its path has got; each path gives it its own meaning */
    uint64_t reference; /* see lc_message_send_reference; 0 for a message that carries its bytes */
    const char *label;  /* what reports call it */
    int rank;           /* the peer's, in comm */
    int status;
    uint8_t flags;
    uint8_t path; /* an lc_path_t */
    bool active;
    struct lc_message_extra *extra; /* what only the backend's paths, checking mode and failures need */
} lc_message_t;

/* Initialises a message, which is cheap and can't fail. `label` must outlive the message. */
void lc_message_init(lc_message_t *message, comm_t *comm, unsigned flags, int rank, lc_space_t space, uint32_t tag,
                     const char *label);

/* `displacement` is the sender's, on both ends. */
void lc_message_displace(lc_message_t *message, const int *displacement, int ndim);

/* The common part of lc_message_start and lc_message_send_reference, once they have set `buffer`. */
void lc_message_launch(lc_message_t *message, uint64_t reference);

/* Starts a message. The buffer may differ from start to start. A failure shows in lc_message_result. */
static inline void lc_message_start(lc_message_t *message, comm_buffer_t buffer)
{
    message->buffer = buffer;
    lc_message_launch(message, 0);
}

/* Sends only the size of `buffer` and a nonzero `reference`, which tells the receiver where to fetch the bytes. The
 * matching receive completes with its buffer untouched and its `reference` set. Only for peers that share memory. */
static inline void lc_message_send_reference(lc_message_t *message, comm_buffer_t buffer, uint64_t reference)
{
    message->buffer = buffer;
    lc_message_launch(message, reference);
}

/* The answer can change within lc_progress and lc_wait_step, and within the start of any message. */
static inline bool lc_message_done(const lc_message_t *message)
{
    return !message->active;
}

int lc_message_report(const lc_message_t *message, const char *call);

/* The status of a message that is done; sets comm_error() if it failed. */
static inline int lc_message_result(const lc_message_t *message, const char *call)
{
    return message->status == COMM_OK ? COMM_OK : lc_message_report(message, call);
}

/* Waits, then as lc_message_result. */
int lc_message_wait(lc_message_t *message, const char *call);

/* Frees what the message holds. One that is still started is withdrawn as far as its route allows. */
void lc_message_destroy(lc_message_t *message);

/* The route that the message takes if it is started with this buffer, or with one of this size in private memory. */
comm_route_t lc_buffer_route(const lc_message_t *message, const comm_buffer_t *buffer);

static inline comm_route_t lc_message_route(const lc_message_t *message, size_t bytes)
{
    return lc_buffer_route(message, &(comm_buffer_t){.block = bytes, .count = 1});
}

/* Messages that this rank has started to ranks of other hosts, lanes included. */
uint64_t lc_messages_off_host(const comm_t *comm);

#endif
