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

/* The counts for flow control with one peer (see backend_mpi_credits.c). `uncredited` counts this rank's sends that the
 * peer has not yet acknowledged with a credit. `received` counts the messages that have come from the peer. */
typedef struct {
    unsigned uncredited, received;
} lc_mpi_credits_t;

typedef struct lc_mpi_transfer lc_mpi_transfer_t;

/* A channel's started transfers, which one MPI call tests together. */
typedef struct {
    int count, capacity, declared;
    int may_overflow; /* how many of the transfers are receives that could get too long a message */
    unsigned round;   /* how many times MPI_Testsome has been called on this list */
    MPI_Request *requests;
    lc_mpi_transfer_t **transfers;
    int *indices;
    MPI_Status *statuses;
} lc_mpi_started_t;

typedef struct {
    MPI_Comm comm;
    int rank, size;
    bool guards_receives;
    bool has_abandoned; /* set once any transfer has been released before it was done */
    lc_mpi_started_t started;
    lc_mpi_credits_t credits[]; /* indexed by the peer's rank */
} lc_mpi_channel_t;

/* The backend's own tags, which the rest of latcomm never uses. LC_MPI_SPLIT_TAG is given to MPI_Comm_create_group, and
 * Open MPI sends messages with it. Nothing is ever sent with LC_MPI_POKE_TAG, so probing for it only lets MPI make
 * progress. LC_MPI_CREDIT_TAG carries the credits of flow control. */
enum { LC_MPI_SPLIT_TAG = 1, LC_MPI_POKE_TAG, LC_MPI_CREDIT_TAG };
_Static_assert((int)LC_MPI_CREDIT_TAG <= (int)COMM_BACKEND_LAST_OWN_TAG, "latcomm's own messages have that tag");

/* These implement the vtable's slots of the same names, which comm_backend.h describes. They are defined in
 * backend_mpi_transfers.c. */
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

/* Counts a send to `peer` for flow control. Returns true if so many sends are still unacknowledged that this one must
 * be synchronous (MPI_Issend). */
bool lc_mpi_count_send(lc_mpi_channel_t *channel, int peer);

/* Counts a message received from `peer`, and sends that peer a credit after each full batch of messages. */
void lc_mpi_count_receive(lc_mpi_channel_t *channel, int peer);

/* Receives the credits that have arrived from `peer`, and lowers the count of uncredited sends accordingly. */
void lc_mpi_collect_credits(lc_mpi_channel_t *channel, int peer);

/* Posts a receive for each credit that a peer still owes this rank. Call it before freeing the channel's communicator,
 * or MPI could deliver those credits on a later communicator. */
void lc_mpi_absorb_credits(lc_mpi_channel_t *channel);

/* Fails if this process has loaded an MPI derived from MPICH and latcomm was built with Open MPI, or the reverse. It
 * may be called before MPI is started, and must come before any call that takes an MPI handle. */
int lc_mpi_check_library(void);

/* Whether the running MPI may write all of a message that is too long for its receive, past the end of the buffer. */
bool lc_mpi_may_overrun(void);

/* Returns true only if the running MPI is known to accept device pointers. An MPI that doesn't accept them would read
 * them as host memory. */
bool lc_mpi_is_gpu_aware(void);

/* Makes the datatype of a message whose length doesn't fit MPI's int counts, so that it can be sent as one element. The
 * caller frees the type. */
int lc_mpi_long_type(size_t bytes, MPI_Datatype *type);

/* Caches the MPI datatype of a strided buffer, for as long as the buffer's count, block and stride stay the same.
 * Initialize it to zeros. */
typedef struct {
    MPI_Datatype type; /* valid only if shape.count isn't 0 */
    comm_buffer_t shape;
} lc_mpi_vector_t;

/* Makes `vector->type` describe `buffer`, reusing the cached datatype if the shape is unchanged. */
int lc_mpi_vector_fit(lc_mpi_vector_t *vector, const comm_buffer_t *buffer);
void lc_mpi_vector_free(lc_mpi_vector_t *vector);

/* A guard protects the memory after a receive's buffer. If a message is too long, some MPIs write past the end of a
 * contiguous receive, but never past a noncontiguous one. So a guarded receive is posted with a datatype, based at
 * MPI_BOTTOM, that covers its buffer and then two bytes of `spill` that aren't adjacent. Initialize the guard to zeros.
 * The datatype is reused for as long as the buffer stays the same. */
typedef struct {
    MPI_Datatype type; /* valid only if `is_made` is set */
    bool is_made;
    void *data;
    size_t bytes;
    char spill[3];
} lc_mpi_guard_t;

/* Makes `guard->type` cover the buffer at `data`, which holds `count` elements of `type`, or `bytes` bytes in all. */
int lc_mpi_guard_fit(lc_mpi_guard_t *guard, void *data, size_t bytes, MPI_Datatype type, int count);
void lc_mpi_guard_free(lc_mpi_guard_t *guard);

int lc_mpi_start_collective(const comm_backend_collective_t *what, MPI_Comm comm, MPI_Request *request);

#endif
