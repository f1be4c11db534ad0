/* What the files of the QMP layer share. */
#ifndef LC_QMP_LAYER_H
#define LC_QMP_LAYER_H

#include "comm_cuda.h"
#include "qmp.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    int count;
    int *values;
} lc_qmp_list_t;

typedef struct {
    int ndim;
    int *dims, *coords; /* one allocation with `steps`, which `dims` owns */
    int *steps;         /* between the numbers of neighbouring nodes, per axis */
} lc_qmp_topology_t;

struct QMP_comm_struct {
    comm_t *messages;
    /* The same, except with QMP_THREAD_MULTIPLE: then a family of its own, so that a thread can block in a collective
     * without holding the lock that other threads' messages need. */
    comm_t *collectives;
    void *native;
    int node, nodes;
    int color, key, colors;
    int users; /* the program, until it frees this, and each message and split */
    QMP_comm_t parent;
    lc_qmp_topology_t topology;
    QMP_comm_t older;
};

/* QMP's interface has no context argument, so its state is the process's. */
typedef struct {
    QMP_comm_t by_default, job, allocated;
    bool threaded;
    atomic_int profile_level;
    _Atomic int64_t nanoseconds;
    _Atomic QMP_status_t last_error;
    comm_t *root;
    int node, nodes;
    bool is_mesh;
    lc_qmp_list_t logical_map;
    pthread_mutex_t lock;
} lc_qmp_state_t;

extern __attribute__((visibility("hidden"))) lc_qmp_state_t lc_qmp;

/* report.c */

__attribute__((format(printf, 2, 3), noreturn, cold)) void lc_qmp_die(const char *call, const char *format, ...);

/* Prints the cause, records the status and returns it. */
__attribute__((format(printf, 3, 4), cold)) QMP_status_t lc_qmp_refuse(QMP_status_t status, const char *call,
                                                                       const char *format, ...);

/* As malloc; a failure is recorded. */
void *lc_qmp_allocate(const char *call, size_t bytes);

int64_t lc_qmp_now(void);

static inline void lc_qmp_check(const char *call, int status)
{
    if (status != COMM_OK)
        lc_qmp_die(call, "%s", comm_error());
}

static inline QMP_comm_t lc_qmp_given(const char *call, QMP_comm_t comm)
{
    if (!comm)
        lc_qmp_die(call, lc_qmp.root ? "the communicator is NULL" : "QMP isn't initialized");
    return comm;
}

static inline void lc_qmp_lock(void)
{
    if (lc_qmp.threaded)
        pthread_mutex_lock(&lc_qmp.lock);
}

static inline void lc_qmp_unlock(void)
{
    if (lc_qmp.threaded)
        pthread_mutex_unlock(&lc_qmp.lock);
}

static inline int64_t lc_qmp_timer_start(void)
{
    return atomic_load_explicit(&lc_qmp.profile_level, memory_order_relaxed) > 0 ? lc_qmp_now() : 0;
}

static inline void lc_qmp_timer_stop(int64_t began)
{
    if (began)
        lc_qmp.nanoseconds += lc_qmp_now() - began;
}

/* native_mpi.c or native_single.c */

/* Starts what lies under latcomm, and returns the thread level that it gives. */
QMP_thread_level_t lc_qmp_native_start(int *argc, char ***argv, QMP_thread_level_t required);

/* A family of the first `limit` ranks, or of all if that is 0. The others get NULL. */
comm_t *lc_qmp_native_open(comm_options_t options, int limit);
void lc_qmp_native_end(void);

/* The address of an MPI_Comm, or NULL. */
void *lc_qmp_native_export(const char *call, comm_t *comm);
void lc_qmp_native_free(void *native);
__attribute__((noreturn)) void lc_qmp_native_abort(int exit_code);

/* communicator.c; the caller holds the lock */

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

/* The caller frees the lists. */
lc_qmp_flags_t lc_qmp_flags_take(int *argc, char **argv);

/* message.c */

void lc_qmp_messages_end(void);

#endif
