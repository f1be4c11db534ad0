/* Starting and ending, ranks and their hosts, and making communicators from others.
 *
 * A family is a communicator from comm_run, comm_init, comm_clone or an adoption, with its splits, its teams and all
 * their handles. One thread at a time may call into a family. MPI or QMP must run at this thread level, or higher:
 *
 *   FUNNELED    if only the thread that started MPI calls latcomm;
 *   SERIALIZED  if other threads do, but never while another thread is in latcomm or in MPI;
 *   MULTIPLE    for two families at once, for calling MPI beside latcomm, and for `progress`.
 *
 * If latcomm starts MPI or QMP, it asks for SERIALIZED, or for MULTIPLE if `multithreaded` or `progress` is set. Where
 * the level is too low for one of those options, the call fails. There is only a warning for a clone's `multithreaded`,
 * and for both options if the program started QMP, which can't be asked for its level. Under FUNNELED, the first use
 * from a second thread gets a warning. */
#ifndef COMM_COMMUNICATOR_H
#define COMM_COMMUNICATOR_H

#include "base.h"

enum {
    COMM_MAX_THREAD_RANKS = 4096,
    COMM_NO_COLOR = -1 /* comm_split: this rank joins no part */
};

/* COMM_DEFAULT leaves the choice to the environment variable. */
typedef enum { COMM_DEFAULT, COMM_ON, COMM_OFF } comm_switch_t;

/* A member that is set overrides the variable beside it. Switches read 1, 0, on, off, yes, no, true or false, in any
 * letter case. Ranks must agree on `shm`, `loopback`, `ranks_per_host`, `verify`, `nccl`, `stats` and on whether to
 * `trace`. */
typedef struct {
    size_t size;
    const comm_backend_t *backend; /* default: the build's; see comm_backend.h */
    int ranks;                     /* COMM_RANKS: how many ranks comm_run starts as threads, on the single backend */
    comm_switch_t shm;             /* COMM_SHM: shared memory between the ranks of a host; on by default */
    comm_switch_t loopback;        /* COMM_LOOPBACK: sets `loopback` in every dimension of every grid */
    int ranks_per_host;            /* COMM_RANKS_PER_HOST: treat every so many consecutive ranks as a host */
    const char *rack;              /* COMM_RACK, else the switch in SLURM_TOPOLOGY_ADDR: hosts with equal labels
                                      form one more level in collectives */
    double timeout;                /* COMM_TIMEOUT: seconds after which a wait returns COMM_ERR_TIMEOUT */
    comm_switch_t verify;          /* COMM_VERIFY: checking mode, which puts checksums on messages */
    uint64_t shuffle;              /* COMM_SHUFFLE: a seed, from 1, for delaying deliveries at random */
    bool multithreaded;            /* start MPI or QMP so that several threads may call it at once */
    void (*log)(const char *line, void *arg); /* takes warnings; default: standard error */
    void *log_arg;
    comm_switch_t gpu;         /* COMM_GPU: use a GPU if there is one. This and the next three are on by default. */
    comm_switch_t device_copy; /* COMM_DEVICE_COPY: allow COMM_ROUTE_DEVICE */
    comm_switch_t cuda_ipc;    /* COMM_CUDA_IPC: allow COMM_ROUTE_IPC */
    comm_switch_t gpu_aware;   /* COMM_GPU_AWARE: allow COMM_ROUTE_GPU_AWARE, if the backend reports support for it */
    comm_switch_t stats;       /* COMM_STATS: keep the counters of trace.h, and log a table of them at the end */
    const char *trace;         /* COMM_TRACE: a directory to record into, or "" for none */
    comm_switch_t nccl;        /* COMM_NCCL: allow COMM_ROUTE_NCCL for plans and sums on the GPU; off by default */
    /* COMM_FORCE_GPU_AWARE: give the backend device pointers although it doesn't say that it takes them. Open MPI
     * before version 5 can't say. The program crashes if the backend in fact reads them as host memory. */
    comm_switch_t force_gpu_aware;
    /* COMM_GPU_ON_DEMAND: leave CUDA alone at the start. The rank takes its thread's current device when a call first
     * gets a device pointer. Its plans and sums pass through host memory until comm_cuda_use_device is called. */
    comm_switch_t gpu_on_demand;
    /* COMM_PROGRESS: a thread advances long messages, plans and declared collectives while the rank computes. It sleeps
     * when none is under way, and may call `log`. MPI or QMP must allow calls from several threads at once. */
    comm_switch_t progress;
    /* COMM_PROGRESS_CORES: spare cores for those threads, such as "3,7" or "60-63". The ranks of a host take them in
     * rising order, and start again when they run out. By default a thread shares the cores of its rank. */
    const char *progress_cores;
} comm_options_t;

#define COMM_OPTIONS(...) ((comm_options_t){.size = sizeof(comm_options_t), __VA_ARGS__})

/* Ranks as threads. It is part of every build, so that a solver linked against MPI can be tested in one process. */
COMM_API const comm_backend_t *comm_backend_single(void);

typedef int (*comm_main_t)(comm_t *comm, void *arg);

/* Collective. Calls `rank_main` once per rank: per process on MPI and QMP, per thread on single. `argc`, `argv` and
 * `options` may be NULL. Returns an exit code for main: 0 if every rank returned 0, else that of the rank that failed
 * first, whose failure comm_error() then describes. If that rank returned a negative status, its error is logged once,
 * and the exit code is 1. A positive value becomes the exit code, and nothing is logged.
 *
 * `rank_main` may return with operations in flight, even on buffers in its own stack frame. All of the rank's handles
 * are then freed and the clones that it left alive are ended, so none may be used afterwards. Waits for a rank that has
 * returned end with COMM_ERR_PEER, among threads and through shared memory.
 *
 * A failure's sentence is logged within half a second, however busy the other ranks are. A process that failed aborts
 * the job, so that comm_run doesn't return, if the others don't end within five seconds, or if MPI or QMP still has one
 * of its buffers. Threads are never aborted. */
COMM_API int comm_run(int *argc, char ***argv, const comm_options_t *options, comm_main_t rank_main, void *arg);

/* Collective. Makes a communicator of all ranks, for a program that has its own main. On the single backend it has one
 * rank. It starts MPI or QMP unless the program already has. To use part of the ranks, see comm_mpi.h and
 * comm_qmp.h. */
COMM_API int comm_init(int *argc, char ***argv, const comm_options_t *options, comm_t **comm);

/* Collective. As comm_mpi_adopt and comm_mpi_export of comm_mpi.h, for code without mpi.h. `native` is an MPI_Fint: a
 * communicator of Fortran's, or what MPI_Comm_c2f gives. A build for another backend returns COMM_ERR_UNSUPPORTED. */
COMM_API int comm_adopt_fint(int native, const comm_options_t *options, comm_t **comm);
COMM_API int comm_export_fint(comm_t *comm, int *native);

/* Collective. Ends a family, given its communicator from comm_init, comm_clone or an adoption. Handles that are still
 * alive are logged and freed. If latcomm started MPI, the last call ends it; if it started QMP, that ends at exit. */
COMM_API int comm_finalize(comm_t *comm);

/* Ends the whole job with this exit code. */
COMM_API __attribute__((noreturn)) void comm_abort(const comm_t *comm, int exit_code);

COMM_API int comm_rank(const comm_t *comm);
COMM_API int comm_size(const comm_t *comm);

/* This rank's number in the first communicator of its family. */
COMM_API int comm_global_rank(const comm_t *comm);

/* A host is a set of ranks that could map the same memory; with shared memory off, ranks with the same host name,
 * kernel and /dev/shm. Hosts are counted from 0 within `comm`, in the order of their lowest ranks. */
COMM_API int comm_host_count(const comm_t *comm);
COMM_API int comm_host_of(const comm_t *comm, int rank); /* -1 if there is no such rank */
COMM_API int comm_host_rank(const comm_t *comm);         /* among the ranks of `comm` on this host */
COMM_API int comm_host_size(const comm_t *comm);
COMM_API const char *comm_host_name(const comm_t *comm, int rank); /* NULL if there is no such rank */

/* "single", "mpi", "qmp", or the name of the user's backend. */
COMM_API const char *comm_backend_name(const comm_t *comm);

/* The route of a message of `bytes` between this rank and `peer`. */
COMM_API int comm_route(const comm_t *comm, int peer, size_t bytes, comm_route_t *route);

/* Collective. Ranks of one colour (0 or more) form a communicator, ordered by key and then by rank. A rank with
 * COMM_NO_COLOR gets NULL. */
COMM_API int comm_split(comm_t *comm, int color, int key, comm_t **part);

/* Collective over the listed ranks alone, which all pass the same list. Rank i of the team is members[i]. */
COMM_API int comm_team(comm_t *comm, const int *members, int count, comm_t **team);

/* Translates a rank of `from` into its number in `to`, or COMM_NO_RANK if it isn't a member. Both communicators are of
 * one family. */
COMM_API int comm_translate(const comm_t *from, int rank, const comm_t *to);

/* Frees a split or a team. Refused while handles made from it are alive. */
COMM_API int comm_free(comm_t *comm);

/* Collective. A new family of the same ranks, for use from another thread or with other options; those left unset, or
 * all if `options` is NULL, are as in `comm`. End it with comm_finalize. On MPI and QMP, using two families at once
 * needs `multithreaded`. QMP can't clone a team. */
COMM_API int comm_clone(comm_t *comm, const comm_options_t *options, comm_t **clone);

#endif
