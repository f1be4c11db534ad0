/* The vtable under comm.h, for the built-in backends and for a user's own (comm_options_t.backend).
 *
 * A backend moves contiguous bytes between ranks. Checks, strides, chunking, matching beyond its tags, self-sends and
 * timeouts are done above it. Only open, close and split may block. The vtable's functions are called slots, and a
 * slot's status is COMM_OK or the result of comm_fail().
 *
 * The vtable and its name must outlive the families that use it. Slots that a later version adds are optional, and are
 * taken as NULL in a vtable whose `size` ends before them. Leave each `reserved` zero. */
#ifndef COMM_BACKEND_H
#define COMM_BACKEND_H

#include "comm.h"

/* Each backend defines these two types for itself, and latcomm only passes pointers to them. A channel is a set of
 * ranks whose traffic no other channel sees. A transfer is one end of a message or of a collective. */
typedef void comm_channel_t;
typedef void comm_transfer_t;

typedef struct {
    int *argc; /* may be NULL */
    char ***argv;
    const void *native; /* a communicator of the program's to adopt, or NULL for all ranks */
    bool multithreaded;
    void *shared;   /* where ranks are threads: the state that the slot `prepare` made for them to share */
    int rank, size; /* where ranks are threads: this thread's rank, and their number */
    uint64_t reserved[4];
} comm_backend_open_t;

/* Tags. Tag 0 carries envelopes, which are the messages that latcomm matches itself. A receive with tag 0 is never
 * shorter than its message, and latcomm itself keeps a sender from running far ahead. Tags 1 to
 * COMM_BACKEND_LAST_OWN_TAG are never used by latcomm, so a backend may use them for messages of its own. A backend
 * with fewer than COMM_BACKEND_FEWEST_TAGS tags is used with tag 0 alone. */
enum { COMM_BACKEND_LAST_OWN_TAG = 3, COMM_BACKEND_FEWEST_TAGS = 32768 };

/* Which threads may call a backend. */
typedef enum {
    COMM_BACKEND_ANY_THREADS,    /* several at once, each on channels of its own */
    COMM_BACKEND_ONE_THREAD,     /* any, but one at a time in the whole process */
    COMM_BACKEND_MAIN_THREAD,    /* only the one that opened it */
    COMM_BACKEND_UNKNOWN_THREADS /* the application started the underlying library, which can't tell its thread level */
} comm_backend_threads_t;

typedef struct {
    int rank, size;
    size_t largest_message; /* the most bytes in one transfer: at least 256, or SIZE_MAX if there is no limit */
    /* The backend tells tags 0 to tags - 1 apart. With 32,768 or more and no largest message, latcomm leaves matching
     * to it. Then `test` must report lengths, and `cancel` must exist. Any other backend is used with tag 0 alone, and
     * is never given a receive shorter than its message. */
    int tags;
    bool splits_alone; /* `split` involves the members only */
    bool cannot_send_to_self;
    bool device_pointers; /* `start` is known to take CUDA device memory */
    comm_backend_threads_t threads;
    /* Set if the backend protects each receive's buffer from a message that is too long, by a means that works only in
     * host memory. latcomm then receives into device memory only where the sizes were agreed beforehand, and says so
     * through the slot `trust_sizes`, if there is one. */
    bool guards_receives;
    uint64_t reserved[3];
} comm_backend_limits_t;

typedef struct {
    /* The number of the new channel that this rank joins. The numbers in use are 0, 1, 2, ... with no gap. Ranks that
     * join no channel share one of these numbers, and have a `count` of 0. */
    int color;
    const int *members;
    int count;
    int index; /* this rank's position in `members` */
    /* A number that is the same on all members, and that none of them has been given before since `open` or comm_clone.
     * Channels with no member in common, such as those of one split, may get the same number. */
    uint32_t serial;
    uint64_t reserved[4];
} comm_backend_split_t;

typedef struct {
    bool done;
    bool truncated; /* the message was longer than the receive */
    /* The bytes received. If `truncated`, it is the message's whole length instead, or 0 if that is unknown. */
    size_t bytes;
} comm_backend_result_t;

typedef enum {
    COMM_BACKEND_BARRIER,
    COMM_BACKEND_BROADCAST, /* copies `bytes` of the root's `recv` to everyone's */
    COMM_BACKEND_GATHER,    /* gather, scatter and allgather are as MPI_Gatherv, MPI_Scatterv and MPI_Allgatherv */
    COMM_BACKEND_SCATTER,
    COMM_BACKEND_ALLGATHER,
    COMM_BACKEND_ALLTOALL,
    COMM_BACKEND_REDUCE, /* reduce and allreduce are only of integers */
    COMM_BACKEND_ALLREDUCE
} comm_backend_collective_kind_t;

typedef enum {
    COMM_BACKEND_SUM,
    COMM_BACKEND_PRODUCT,
    COMM_BACKEND_MIN,
    COMM_BACKEND_MAX,
    COMM_BACKEND_AND,
    COMM_BACKEND_OR,
    COMM_BACKEND_XOR
} comm_backend_op_t;

/* A collective whose result doesn't depend on the backend's algorithm. Sizes and offsets are in bytes, and all fit an
 * int. `send` and `recv` don't overlap, except that send == NULL means in place for an allreduce or an allgather. The
 * struct and its arrays stay valid until the collective is done. */
typedef struct {
    comm_backend_collective_kind_t kind;
    const void *send;
    void *recv;
    int bytes; /* the size of this rank's block, where the arrays below don't give it */
    /* One entry for each rank. They are set for the root of a scatter, and for an all-to-all. */
    const int *send_bytes, *send_offsets;
    /* One entry for each rank. They are set for the root of a gather, for an allgather and for an all-to-all. */
    const int *recv_bytes, *recv_offsets;
    int root;
    comm_backend_op_t op;
    int integer_bytes; /* the size of each integer in a reduction: 1, 2, 4 or 8 */
    bool integer_signed;
    uint64_t reserved[4];
} comm_backend_collective_t;

struct comm_backend {
    size_t size; /* sizeof(comm_backend_t); set it anew in a copy of another backend's vtable */
    const char *name;

    /* Only for a backend whose ranks are threads. `prepare` makes the state that `ranks` threads share, before they
     * start, and `dispose` frees it after they have ended. */
    int (*prepare)(int ranks, void **shared);
    void (*dispose)(void *shared);

    int (*open)(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits);
    void (*close)(comm_channel_t *channel);

    /* Makes *part, a new channel of the ranks in how->members, or sets it to NULL if how->count is 0. The call is
     * collective over `channel`, or only over the members if the backend's limits have `splits_alone`. */
    int (*split)(comm_channel_t *channel, const comm_backend_split_t *how, comm_channel_t **part);

    /* `declare` makes a transfer for a send or a receive, `start` begins it on a buffer, and `test` tells whether it is
     * done. Messages with one source, destination and tag match in the order of their starts. A receive may be longer
     * than its message. `peer` may be this rank. */
    int (*declare)(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer);
    int (*start)(comm_transfer_t *transfer, void *data, size_t bytes);
    int (*test)(comm_transfer_t *transfer, comm_backend_result_t *result);

    /* Frees a transfer. After a failure, this may be called on a transfer that is still in flight. Returns false if
     * that transfer may go on using its buffer. */
    bool (*release)(comm_transfer_t *transfer);

    void (*abort)(comm_channel_t *channel, int exit_code);

    /* The slots below may be NULL. */

    /* Withdraws a started receive. False if a message had already matched it, which `test` then reports at once. */
    bool (*cancel)(comm_transfer_t *transfer);

    /* With this call latcomm promises that no message is ever longer than this receive, so the backend needn't guard
     * the buffer against an overrun. */
    void (*trust_sizes)(comm_transfer_t *transfer);

    /* Lets the application's own traffic advance while latcomm waits on another route. */
    void (*poke)(comm_channel_t *channel);

    /* Starts a collective. Its transfer is then passed to `test` and `release`, as a message's is. All ranks start
     * theirs in the same order. */
    int (*collective)(comm_channel_t *channel, const comm_backend_collective_t *what, comm_transfer_t **transfer);

    /* For the report of a long wait: describes the oldest message from `peer` that no receive has matched. False if
     * there is none. */
    bool (*probe)(comm_channel_t *channel, int peer, int *tag, size_t *bytes);

    /* Starts a send from a strided buffer, which latcomm would otherwise pack and pass to `start`. It is used only
     * within a host: between hosts a packed message can travel while the rank computes. The buffer is host memory, its
     * stride exceeds its block, and its block and count are from 1 to INT_MAX. `buffer` itself is valid only during the
     * call. A wrapper that copies a vtable and replaces `start` must replace this too, or set it to NULL. */
    int (*start_strided)(comm_transfer_t *transfer, const comm_buffer_t *buffer);
};

/* Collective. As comm_init, but passes `native` to the backend's `open`. A backend in `options`, such as a wrapper,
 * takes the place of `backend`. */
COMM_API int comm_backend_adopt(const comm_backend_t *backend, const void *native, const comm_options_t *options,
                                comm_t **comm);

/* Collective. Makes a new channel of the ranks of `comm`, which must run on `backend`. The caller must close it. */
COMM_API int comm_backend_export(comm_t *comm, const comm_backend_t *backend, comm_channel_t **channel);

#endif
