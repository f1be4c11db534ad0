/* Shared by the files of the MPI backend. */
#ifndef LC_BACKEND_MPI_H
#define LC_BACKEND_MPI_H

#include "comm_backend.h"
#include "comm_mpi.h"

static inline int checked(int code, const char *function)
{
    if (code == MPI_SUCCESS)
        return COMM_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, text, &length);
    return comm_fail(COMM_ERR_BACKEND, "%s failed: %s", function, text);
}

#define CHECKED(function, ...) checked(function(__VA_ARGS__), #function)

/* For flow control with one peer: the sends that it has not yet credited, and all messages received from it. */
typedef struct {
    unsigned uncredited, received;
} lc_mpi_credits_t;

typedef struct lc_mpi_transfer lc_mpi_transfer_t;

/* A channel's started transfers, which one MPI call tests together. */
typedef struct {
    int count, capacity, declared;
    int may_overflow; /* how many of the transfers are receives that could get too long a message */
    unsigned round;   /* counts the calls of MPI_Testsome */
    MPI_Request *requests;
    lc_mpi_transfer_t **transfers;
    int *indices;
    MPI_Status *statuses;
} lc_mpi_started_t;

typedef struct {
    MPI_Comm comm;
    int rank, size;
    bool guards_receives;
    bool has_abandoned; /* a transfer was released before it was done */
    lc_mpi_started_t started;
    lc_mpi_credits_t credits[]; /* by rank */
} lc_mpi_channel_t;

/* The tags that latcomm leaves to a backend. Open MPI sends with the first while it creates a communicator. Nothing is
 * ever sent with the second, so probing for it only makes progress. */
enum { LC_MPI_SPLIT_TAG = 1, LC_MPI_POKE_TAG, LC_MPI_CREDIT_TAG };
_Static_assert((int)LC_MPI_CREDIT_TAG <= (int)COMM_BACKEND_LAST_OWN_TAG, "latcomm's own messages have that tag");

/* The vtable's functions of these names, which are in backend_mpi_transfers.c. */
int lc_mpi_declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer);
int lc_mpi_start(comm_transfer_t *transfer, void *data, size_t bytes);
int lc_mpi_start_strided(comm_transfer_t *transfer, const comm_buffer_t *buffer);
int lc_mpi_collective(comm_channel_t *channel, const comm_backend_collective_t *what, comm_transfer_t **transfer);
int lc_mpi_test(comm_transfer_t *transfer, comm_backend_result_t *result);
bool lc_mpi_cancel(comm_transfer_t *transfer);
bool lc_mpi_release(comm_transfer_t *transfer);
void lc_mpi_trust_sizes(comm_transfer_t *transfer);

void lc_mpi_started_free(lc_mpi_started_t *started);

static inline size_t lc_mpi_bytes_of(const MPI_Status *status)
{
    MPI_Count bytes = 0;
    MPI_Get_elements_x(status, MPI_BYTE, &bytes);
    return (size_t)bytes;
}

/* Counts a send to `peer`, and returns whether it is so far ahead that it must be synchronous. */
bool lc_mpi_count_send(lc_mpi_channel_t *channel, int peer);
void lc_mpi_count_receive(lc_mpi_channel_t *channel, int peer);

/* Takes the credits that have come from `peer`. */
void lc_mpi_collect_credits(lc_mpi_channel_t *channel, int peer);

/* Posts receives for the credits that are still due, before a communicator is freed. Otherwise MPI could deliver them
 * on a later communicator. */
void lc_mpi_absorb_credits(lc_mpi_channel_t *channel);

/* Fails if this process has loaded an MPI derived from MPICH and latcomm was built with Open MPI, or the reverse. It
 * may be called before MPI is started, and must come before any call that takes an MPI handle. */
int lc_mpi_check_library(void);

/* Whether the running MPI may write all of a message that is too long for its receive, past the end of the buffer. */
bool lc_mpi_may_overrun(void);

/* True only where the running MPI is known to take device pointers. Any other would read them as host memory. */
bool lc_mpi_is_gpu_aware(void);

/* Makes the datatype of a message whose length doesn't fit MPI's int counts, so that it can be sent as one element. The
 * caller frees the type. */
int lc_mpi_long_type(size_t bytes, MPI_Datatype *type);

/* The datatype of a strided buffer, kept for as long as its shape stays. Starts as zeros. */
typedef struct {
    MPI_Datatype type; /* exists unless shape.count is 0 */
    comm_buffer_t shape;
} lc_mpi_vector_t;

int lc_mpi_vector_fit(lc_mpi_vector_t *vector, const comm_buffer_t *buffer);
void lc_mpi_vector_free(lc_mpi_vector_t *vector);

/* Some MPIs write past a contiguous receive if the message is too long, but never past a scattered one. So a receive is
 * guarded by giving it a datatype, based at MPI_BOTTOM, of its buffer followed by two separate bytes of `spill`. The
 * guard starts as zeros, and is kept for as long as the buffer stays the same. */
typedef struct {
    MPI_Datatype type; /* exists if `is_made` */
    bool is_made;
    void *data;
    size_t bytes;
    char spill[3];
} lc_mpi_guard_t;

/* Makes the guard fit a buffer of `count` elements of `type`. */
int lc_mpi_guard_fit(lc_mpi_guard_t *guard, void *data, size_t bytes, MPI_Datatype type, int count);
void lc_mpi_guard_free(lc_mpi_guard_t *guard);

int lc_mpi_start_collective(const comm_backend_collective_t *what, MPI_Comm comm, MPI_Request *request);

#endif
