/* The types and functions that the files of libqmp share. */
#ifndef LC_QMP_LAYER_H
#define LC_QMP_LAYER_H

#include "comm_cuda.h"
#include "mutex.h"
#include "qmp.h"

#define LC_QMP_MILLISECOND INT64_C(1000000)

typedef struct {
    int count;
    int *values;
} lc_qmp_list_t;

typedef struct {
    int ndim; /* 0 if no topology is declared */
    /* The grid's extents, and this node's coordinates. These and `steps` share one allocation, which starts at
     * `dims`. */
    int *dims, *coords;
    int *steps; /* for each axis, the difference between the numbers of neighbouring nodes */
} lc_qmp_topology_t;

struct QMP_comm_struct {
    /* The latcomm communicator that carries the messages and collectives. */
    comm_t *inner;
    void *native;   /* what QMP_get_mpi_comm returns */
    bool is_closed; /* the program has freed this communicator, but messages or splits may still use it */
    int node, nodes;
    int color, key, colors;
    /* A reference count: one for the program until QMP_comm_free, one for each message on this communicator, and one
     * for each communicator that was split from it. */
    int users;
    QMP_comm_t parent;
    lc_qmp_topology_t topology;
    QMP_comm_t older; /* the next in the list of all communicators */
};

/* QMP's functions have no context argument, so this state is global. */
typedef struct {
    QMP_comm_t by_default, job, allocated;
    bool threaded;      /* several threads may call QMP at once, so calls take `lock` */
    bool interruptible; /* the holder of `lock` is in a wait, during which it may release the lock */
    atomic_int profile_level;
    _Atomic int64_t nanoseconds; /* for QMP_get_total_qmp_time */
    _Atomic QMP_status_t last_error;
    comm_t *root;
    int node, nodes;
    bool is_mesh; /* -qmp-geom was given */
    lc_qmp_list_t logical_map;
    lc_qmp_mutex_t lock;
} lc_qmp_state_t;

extern __attribute__((visibility("hidden"))) lc_qmp_state_t lc_qmp;

/* report.c */

/* Prints the cause and aborts the job. */
__attribute__((format(printf, 2, 3), noreturn, cold)) void lc_qmp_die(const char *call, const char *format, ...);

/* Prints the cause of a failure, records `status` for QMP_get_error_number, and returns `status`. */
__attribute__((format(printf, 3, 4), cold)) QMP_status_t lc_qmp_refuse(QMP_status_t status, const char *call,
                                                                       const char *format, ...);

/* As malloc, but a failure is printed and recorded as QMP_NOMEM_ERR. */
void *lc_qmp_allocate(const char *call, size_t bytes);

/* Returns the time on the monotonic clock, in nanoseconds. */
int64_t lc_qmp_now(void);

static inline void lc_qmp_check(const char *call, int status)
{
    if (status != COMM_OK)
        lc_qmp_die(call, "%s", comm_error());
}

/* Returns `comm`, or aborts the job if it is NULL. */
static inline QMP_comm_t lc_qmp_given(const char *call, QMP_comm_t comm)
{
    if (!comm)
        lc_qmp_die(call, lc_qmp.root ? "the communicator is NULL" : "QMP isn't initialized");
    return comm;
}

/* threads.c */

void lc_qmp_lock_contended(void);

static inline bool lc_qmp_try_lock(void)
{
    return lc_qmp_mutex_take(&lc_qmp.lock, false);
}

static inline void lc_qmp_lock(void)
{
    if (lc_qmp.threaded && !lc_qmp_try_lock())
        lc_qmp_lock_contended();
}

static inline void lc_qmp_unlock(void)
{
    if (lc_qmp.threaded)
        lc_qmp_mutex_release(&lc_qmp.lock);
}

/* Every start, wait, test and collective begins with lc_qmp_enter, and passes its result to lc_qmp_leave at the end.
 * The two take and release the lock, and time the call if QMP_profcontrol asks for that. */
static inline int64_t lc_qmp_enter(void)
{
    int64_t began = atomic_load_explicit(&lc_qmp.profile_level, memory_order_relaxed) > 0 ? lc_qmp_now() : 0;
    lc_qmp_lock();
    return began;
}

static inline QMP_status_t lc_qmp_leave(int64_t began)
{
    lc_qmp_unlock();
    if (began)
        lc_qmp.nanoseconds += lc_qmp_now() - began;
    return QMP_SUCCESS;
}

/* Makes a latcomm call that waits for other nodes, and aborts the job if it fails. The caller holds the lock, but other
 * threads may take the lock during the wait. Any state that the lock guards may therefore have changed afterwards. */
#define LC_QMP_WAIT(call, waiting_call)                                                                                \
    do {                                                                                                               \
        lc_qmp.interruptible = true;                                                                                   \
        lc_qmp_check(call, waiting_call);                                                                              \
        lc_qmp.interruptible = false;                                                                                  \
    } while (0)

/* Releases the lock for a moment if other threads want it or have wanted it recently, and returns whether it did.
 * `idle_seconds` is how long the caller has waited without progress. */
bool lc_qmp_let_others_in(double idle_seconds);

/* Makes all later QMP calls take the lock, as QMP_THREAD_MULTIPLE requires. */
void lc_qmp_threads_start(void);

/* Collective. Takes the lock, and returns only when on every node of `comm` the lock is held by the thread that is
 * making this same call. The caller can then keep the lock through collectives on `comm` without deadlock, since no
 * node's part of them has to wait for the lock. */
void lc_qmp_lock_together(const char *call, QMP_comm_t comm);

/* native_mpi.c or native_single.c */

/* Starts MPI, if the build has it, and returns the thread level that is provided. */
QMP_thread_level_t lc_qmp_native_start(int *argc, char ***argv, QMP_thread_level_t required);

/* Returns a latcomm communicator of the first `limit` MPI ranks, or of all ranks if `limit` is 0. The other ranks get
 * NULL. */
comm_t *lc_qmp_native_open(comm_options_t options, int limit);
void lc_qmp_native_end(void);

/* Collective. Returns the address of a new MPI_Comm with the same ranks, or NULL without MPI. */
void *lc_qmp_native_export(const char *call, comm_t *comm);
void lc_qmp_native_free(void *native);
__attribute__((noreturn)) void lc_qmp_native_abort(int exit_code);

/* communicator.c. Callers of these functions must hold the lock. */

QMP_comm_t lc_qmp_comm_wrap(const char *call, comm_t *inner, int color, int key, int colors);
void lc_qmp_comm_release(QMP_comm_t comm);
void lc_qmp_comms_end(void);

/* topology.c */

int lc_qmp_neighbour(const char *call, QMP_comm_t comm, int axis, int sign);
void lc_qmp_layout_end(void);

/* flags.c */

typedef struct {
    lc_qmp_list_t geometry, allocated_map, logical_map, jobs, ranks;
} lc_qmp_flags_t;

/* Removes the -qmp-* flags from the arguments and returns their values. The caller frees the lists. */
lc_qmp_flags_t lc_qmp_flags_take(int *argc, char **argv);

/* message.c */

void lc_qmp_messages_end(void);

#endif
