/* Collectives. A comm_collective_t describes one. comm_collective runs it, and comm_declare_collective makes it a
 * persistent request. The named calls at the end are short forms of comm_collective.
 *
 * Buffers. A blocking call has finished with its buffers when it returns. A request reads `send` anew at each start,
 * and both buffers must be left alone until its wait. A buffer may be NULL if this rank doesn't use it or it has no
 * elements. Arrays of counts and offsets are read only during the call that takes them.
 *
 * In place. `send` and `recv` may overlap in any way, and the result is as if all of `send` had been read first. The
 * overlap costs no extra copy if the two pointers are equal in a reduce or allreduce, or if the rank's own block
 * already lies at its destination in a gather, allgather, scatter or reduce-scatter.
 *
 * Device memory. Either buffer may be on the GPU, on any of the ranks. The data passes through pinned memory. A
 * blocking call, or a request's start, reads the data after the work queued on the legacy default stream. When the
 * blocking call, or the request's wait, returns, the result is on the GPU.
 *
 * Same bits. Floating-point and user reductions combine ranks in the order of the balanced binary tree over rank
 * numbers, with lower ranks on the left: ((0 1) (2 3)) 4. So all ranks get the same bits, whatever the hosts, routes,
 * count and backend.
 *
 * Errors. A bad argument is refused before anything is sent. If the sender and the receiver of a block in a gatherv,
 * scatterv, alltoallv or send-receive give different sizes, the receiver gets COMM_ERR_LENGTH. In checking mode
 * (COMM_VERIFY=1), ranks whose calls differ in any other way all get COMM_ERR_MISMATCH. After any other failure of a
 * blocking collective, a timeout included, the ranks are out of step, and the communicator's later collectives return
 * COMM_ERR_STATE. MPI can't take back a message or a collective that is under way, so after such a failure on MPI, keep
 * the call's buffers allocated until the job ends. An allreduce of up to 512 bytes is exempt, since the backend gets
 * only a copy of its buffers. */
#ifndef COMM_COLLECTIVE_H
#define COMM_COLLECTIVE_H

#include "base.h"

typedef enum {
    COMM_BYTE, /* a reduction treats it as COMM_UINT8 */
    COMM_INT8,
    COMM_INT16,
    COMM_INT32,
    COMM_INT64,
    COMM_UINT8,
    COMM_UINT16,
    COMM_UINT32,
    COMM_UINT64,
    COMM_FLOAT,
    COMM_DOUBLE,
    COMM_COMPLEX_FLOAT, /* the real part, then the imaginary */
    COMM_COMPLEX_DOUBLE
} comm_type_t;

typedef enum {
    COMM_SUM,     /* integers wrap around, signed ones too */
    COMM_PRODUCT, /* integers wrap around, as in COMM_SUM */
    /* COMM_MIN and COMM_MAX don't take complex types. The result is NaN if any rank has a NaN, and -0 counts as less
     * than +0. */
    COMM_MIN,
    COMM_MAX,
    /* These two are as COMM_MIN and COMM_MAX, on elements of comm_located_t. Among equal values, the one with the
     * lowest location wins. */
    COMM_MIN_LOCATION,
    COMM_MAX_LOCATION,
    /* AND, OR and XOR are bitwise, and take only integers. */
    COMM_AND,
    COMM_OR,
    COMM_XOR,
    COMM_USER_OP /* the operator in comm_collective_t.user; the collective's `type` is ignored */
} comm_op_t;

/* One element of a reduction with COMM_MIN_LOCATION or COMM_MAX_LOCATION: a value, and a number of your choice that
 * says where it was found. The collective's `type` says which member of `value` is used. */
typedef struct {
    union {
        double f64;
        float f32;
        int64_t i64;
        int32_t i32;
        int16_t i16;
        int8_t i8;
        uint64_t u64;
        uint32_t u32;
        uint16_t u16;
        uint8_t u8;
    } value;
    int64_t location;
} comm_located_t;

/* A user's operator sets left[i] = left[i] op right[i] for `count` elements; `left` comes from the lower ranks. It need
 * not commute. It may be called on any part of the array, and on copies that are aligned to at most 16 bytes. In a
 * request it may be called from any wait or test in the communicator's family (see communicator.h), and from the thread
 * that the option `progress` starts. It must not call latcomm's waits, tests, starts or collectives. */
typedef struct {
    void (*combine)(void *left, const void *right, size_t count, void *arg);
    void *arg;
    size_t element_bytes;
} comm_user_op_t;

/* A block is `count` elements. Where a buffer has "blocks", it has one for each rank, in rank order. */
typedef enum {
    COMM_BARRIER = 1,
    COMM_BROADCAST,  /* the root's `recv` block to everyone's; `send` is not used */
    COMM_GATHER,     /* each `send` block to the root's `recv` blocks */
    COMM_SCATTER,    /* the root's `send` blocks, one to each `recv` block */
    COMM_ALLGATHER,  /* each `send` block to everyone's `recv` blocks */
    COMM_ALLTOALL,   /* block j of rank i's `send` to block i of rank j's `recv` */
    COMM_GATHERV,    /* as gather; `count` differs by rank, and the root gives recv_counts */
    COMM_SCATTERV,   /* as scatter; `count` differs by rank, and the root gives send_counts */
    COMM_ALLGATHERV, /* as allgather; `count` differs by rank, and all give recv_counts */
    COMM_ALLTOALLV,  /* as all-to-all; all give send_counts and recv_counts */
    COMM_REDUCE,     /* the `send` blocks of all ranks, combined, to the root's `recv` block */
    COMM_ALLREDUCE,  /* the `send` blocks of all ranks, combined, to everyone's `recv` block */
    /* Everyone's `send` has a block of `count` elements for each rank. Combines block i of them all into rank i's
     * `recv`. For blocks of different sizes, all ranks give send_counts instead of `count`. */
    COMM_REDUCE_SCATTER,
    /* Sends `count` elements to rank `to`, and receives `recv_count` elements from rank `from`. Either may be this rank
     * or COMM_NO_RANK. The blocking call involves those partners alone. */
    COMM_SENDRECV
} comm_collective_kind_t;

typedef struct {
    size_t size;
    comm_collective_kind_t kind;
    const void *send;
    void *recv;
    size_t count;
    comm_type_t type;
    comm_op_t op;
    int root;
    /* The size of each rank's block and its offset in the buffer, both in elements, for the kinds in which ranks'
     * blocks of data differ in size, such as COMM_GATHERV. If the offsets are NULL, the blocks follow one another. The
     * blocks of `recv` must not overlap. */
    const size_t *send_counts, *send_offsets;
    const size_t *recv_counts, *recv_offsets;
    comm_user_op_t user;
    int to, from;
    size_t recv_count;
} comm_collective_t;

#define COMM_COLLECTIVE(...) ((comm_collective_t){.size = sizeof(comm_collective_t), __VA_ARGS__})

/* Collective. Runs the operation that `what` describes, and returns when this rank's part is done. */
COMM_API int comm_collective(comm_t *comm, const comm_collective_t *what);

/* Collective. Makes a persistent request for the operation that `what` describes. Ranks that describe different
 * operations all get COMM_ERR_MISMATCH. Every rank must then start the request the same number of times. Any number of
 * requests may be in flight, started in any order, alongside messages and blocking collectives. They advance during any
 * wait or test in the family, and on the thread that the option `progress` starts. The calls that start, wait for, free
 * and abandon a request are in message.h. */
COMM_API int comm_declare_collective(comm_t *comm, const comm_collective_t *what, comm_request_t **request);

/* All below are collective and blocking. `bytes` and `count` are those of one rank's block. */
COMM_API int comm_barrier(comm_t *comm);
COMM_API int comm_broadcast(comm_t *comm, void *data, size_t bytes, int root);
COMM_API int comm_gather(comm_t *comm, const void *send, void *recv, size_t bytes, int root);
COMM_API int comm_scatter(comm_t *comm, const void *send, void *recv, size_t bytes, int root);
COMM_API int comm_allgather(comm_t *comm, const void *send, void *recv, size_t bytes);
COMM_API int comm_alltoall(comm_t *comm, const void *send, void *recv, size_t bytes);

/* These two reduce `data` in place. comm_allreduce leaves the result on every rank, and comm_reduce changes `data` at
 * the root alone. */
COMM_API int comm_allreduce(comm_t *comm, void *data, size_t count, comm_type_t type, comm_op_t op);
COMM_API int comm_reduce(comm_t *comm, void *data, size_t count, comm_type_t type, comm_op_t op, int root);

COMM_API int comm_reduce_scatter(comm_t *comm, const void *send, void *recv, size_t count, comm_type_t type,
                                 comm_op_t op);

/* Sends `send` to rank `to`, and receives `recv` from rank `from`. Only this rank and those two take part. Its messages
 * never match those of comm_declare_send or comm_declare_recv. */
COMM_API int comm_sendrecv(comm_t *comm, const void *send, size_t send_bytes, int to, void *recv, size_t recv_bytes,
                           int from);

#endif
