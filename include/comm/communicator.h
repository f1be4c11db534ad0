/* Starting and ending, ranks and their hosts, and making communicators from others.
 *
 * A family is a communicator from comm_run, comm_init, comm_clone or an adoption, with its splits, its teams and all
 * their handles. One thread at a time may call into a family. MPI or QMP must run at this thread level, or higher:
 *
 *   FUNNELED    if only the thread that started MPI calls latcomm;
 *   SERIALIZED  if other threads do, but never while another thread is in latcomm or in MPI;
 *   MULTIPLE    for two families at once, for calling MPI while another thread is in latcomm, and for `progress`.
 *
 * If latcomm starts MPI or QMP, it asks for SERIALIZED, or for MULTIPLE if `multithreaded` or `progress` is set in
 * comm_options_t. Where the level is too low for one of those options, the call fails. In two cases it only logs a
 * warning: if a clone asks for `multithreaded`, and if the program started QMP itself, since QMP can't be asked for its
 * level. Under FUNNELED, the first use from a second thread gets a warning. */
#ifndef COMM_COMMUNICATOR_H
#define COMM_COMMUNICATOR_H

#include "base.h"

enum {
    COMM_MAX_THREAD_RANKS = 4096,
    COMM_NO_COLOR = -1 /* the colour of a rank that joins no communicator in comm_split */
};

/* An option that is on or off. COMM_DEFAULT leaves the choice to the option's environment variable. */
typedef enum { COMM_DEFAULT, COMM_ON, COMM_OFF } comm_switch_t;

/* The options of a family. A member that is set overrides the environment variable that its comment names. The variable
 * of a comm_switch_t may be 1, 0, on, off, yes, no, true or false, in any letter case. Ranks must agree on `shm`,
 * `loopback`, `ranks_per_host`, `verify`, `nccl`, `stats` and on whether to `trace`. */
typedef struct {
    size_t size;
    const comm_backend_t *backend; /* default: the one that latcomm was built for; see comm_backend.h */
    int ranks;                     /* COMM_RANKS: how many ranks comm_run starts as threads, on the single backend */
    comm_switch_t shm;             /* COMM_SHM: shared memory between the ranks of a host; on by default */
    comm_switch_t loopback;        /* COMM_LOOPBACK: sets `loopback` in every dimension of every grid */
    /* COMM_RANKS_PER_HOST: pretends that each group of this many consecutive ranks is a host of its own. */
    int ranks_per_host;
    /* COMM_RACK: a label for the rack that this rank's host is in. The default is the network switch named in
     * SLURM_TOPOLOGY_ADDR. Collectives work within each rack first, and then between racks. */
    const char *rack;
    double timeout;       /* COMM_TIMEOUT: seconds after which a wait returns COMM_ERR_TIMEOUT */
    comm_switch_t verify; /* COMM_VERIFY: checking mode, which puts checksums on messages */
    /* COMM_SHUFFLE: if not 0, deliveries are delayed at random, and this is the seed. */
    uint64_t shuffle;
    bool multithreaded;                       /* start MPI or QMP so that several threads may call it at once */
    void (*log)(const char *line, void *arg); /* is called with each warning; default: standard error */
    void *log_arg;
    comm_switch_t gpu;         /* COMM_GPU: use a GPU if there is one. This and the next three are on by default. */
    comm_switch_t device_copy; /* COMM_DEVICE_COPY: allow COMM_ROUTE_DEVICE */
    comm_switch_t cuda_ipc;    /* COMM_CUDA_IPC: allow COMM_ROUTE_IPC */
    comm_switch_t gpu_aware;   /* COMM_GPU_AWARE: allow COMM_ROUTE_GPU_AWARE, if the backend reports support for it */
    /* COMM_STATS: keep the counters of trace.h, and log a table of them at the end. */
    comm_switch_t stats;
    /* COMM_TRACE: a directory in which to record the communication, or "" for no recording. */
    const char *trace;
    comm_switch_t nccl; /* COMM_NCCL: allow COMM_ROUTE_NCCL for plans and sums on the GPU; off by default */
    /* COMM_FORCE_GPU_AWARE: give the backend device pointers although it doesn't say that it takes them. Open MPI
     * before version 5 can't say. The program crashes if the backend in fact reads them as host memory. */
    comm_switch_t force_gpu_aware;
    /* COMM_GPU_ON_DEMAND: don't call CUDA when the family starts. When a call first gets a device pointer, the rank
     * takes its thread's current device as its GPU. Its plans and sums pass through host memory until
     * comm_cuda_use_device is called. */
    comm_switch_t gpu_on_demand;
    /* COMM_PROGRESS: a thread advances messages of 16 KiB or more, plans in host memory and requests from
     * comm_declare_collective while the rank computes. It sleeps when none is under way, and may call `log`. MPI or QMP
     * must allow calls from several threads at once. */
    comm_switch_t progress;
    /* COMM_PROGRESS_CORES: spare cores for the threads of `progress`, such as "3,7" or "60-63". The ranks of a host
     * take them in rising order, and start again when they run out. By default a thread shares the cores of its
     * rank. */
    const char *progress_cores;
} comm_options_t;

#define COMM_OPTIONS(...) ((comm_options_t){.size = sizeof(comm_options_t), __VA_ARGS__})

/* Returns the single backend, whose ranks are threads. It is part of every build, so that a solver linked against MPI
 * can be tested in one process. */
COMM_API const comm_backend_t *comm_backend_single(void);

typedef int (*comm_main_t)(comm_t *comm, void *arg);

/* Collective. Calls `rank_main` once per rank: per process on MPI and QMP, per thread on single. `argc`, `argv` and
 * `options` may be NULL. Returns an exit code for main: 0 if every rank returned 0, else that of the rank that failed
 * first, whose failure comm_error() then describes. If that rank returned a negative status, its error is logged once,
 * and the exit code is 1. A positive value becomes the exit code (a multiple of 256 becomes 1), and nothing is logged.
 *
 * `rank_main` may return with operations in flight, even on buffers in its own stack frame. All of the rank's handles
 * are then freed and the families that it made with comm_clone are ended, so none may be used afterwards. A wait for a
 * rank that has returned fails with COMM_ERR_PEER if the two ranks are threads or share memory.
 *
 * A failed rank's error message is logged within half a second, however busy the other ranks are. A process that failed
 * aborts the whole job if the other ranks don't end within five seconds, or if MPI or QMP is still using one of its
 * buffers. comm_run then doesn't return. Threads are never aborted. */
COMM_API int comm_run(int *argc, char ***argv, const comm_options_t *options, comm_main_t rank_main, void *arg);

/* Collective. Makes a communicator of all ranks, for a program that has its own main. On the single backend it has one
 * rank. It starts MPI or QMP unless the program already has. To use part of the ranks, see comm_mpi.h and
 * comm_qmp.h. */
COMM_API int comm_init(int *argc, char ***argv, const comm_options_t *options, comm_t **comm);

/* Collective. These make a latcomm communicator from an MPI one, and an MPI communicator from a latcomm one. They work
 * as comm_mpi_adopt and comm_mpi_export of comm_mpi.h, for code without mpi.h. `native` is an MPI_Fint: a communicator
 * of Fortran's, or what MPI_Comm_c2f gives. A build for another backend returns COMM_ERR_UNSUPPORTED. */
COMM_API int comm_adopt_fint(int native, const comm_options_t *options, comm_t **comm);
COMM_API int comm_export_fint(comm_t *comm, int *native);

/* Collective. Ends a family, given its communicator from comm_init, comm_clone or an adoption. Handles that are still
 * alive are logged and freed. If latcomm started MPI, the process's last comm_finalize finalizes MPI. If latcomm
 * started QMP, QMP is finalized when the process exits. */
COMM_API int comm_finalize(comm_t *comm);

/* Ends the whole job with this exit code. */
COMM_API __attribute__((noreturn)) void comm_abort(const comm_t *comm, int exit_code);

COMM_API int comm_rank(const comm_t *comm);
COMM_API int comm_size(const comm_t *comm);

/* Returns this rank's number in its family's first communicator: the one from comm_run, comm_init, comm_clone or an
 * adoption. */
COMM_API int comm_global_rank(const comm_t *comm);

/* These calls describe the hosts of `comm`. A host is a set of ranks that can map the same memory. With shared memory
 * off, it is a set of ranks with the same host name, kernel and /dev/shm. Hosts are counted from 0 within `comm`, in
 * the order of their lowest ranks. */
COMM_API int comm_host_count(const comm_t *comm);
COMM_API int comm_host_of(const comm_t *comm, int rank); /* -1 if there is no such rank */
COMM_API int comm_host_rank(const comm_t *comm);         /* this rank's number among those of `comm` on its host */
COMM_API int comm_host_size(const comm_t *comm);
COMM_API const char *comm_host_name(const comm_t *comm, int rank); /* NULL if there is no such rank */

/* Returns "single", "mpi", "qmp", or the name of the user's backend. */
COMM_API const char *comm_backend_name(const comm_t *comm);

/* Tells which route a message of `bytes` takes between this rank and `peer`. */
COMM_API int comm_route(const comm_t *comm, int peer, size_t bytes, comm_route_t *route);

/* Collective. Ranks of one colour (0 or more) form a communicator, ordered by key and then by rank. A rank with
 * COMM_NO_COLOR gets NULL. */
COMM_API int comm_split(comm_t *comm, int color, int key, comm_t **part);

/* Makes a team: a communicator of some of the ranks of `comm`, in which rank i is members[i]. The call is collective
 * over the listed ranks alone, which all pass the same list. */
COMM_API int comm_team(comm_t *comm, const int *members, int count, comm_t **team);

/* Translates a rank of `from` into its number in `to`, or COMM_NO_RANK if it isn't a member. Both communicators are of
 * one family. */
COMM_API int comm_translate(const comm_t *from, int rank, const comm_t *to);

/* Frees a split or a team. Refused while handles made from it are alive, other than further splits and teams. */
COMM_API int comm_free(comm_t *comm);

/* Collective. Makes a new family of the same ranks, for use from another thread or with other options. The new family
 * is called a clone. Options that are left unset are taken from `comm`, and all of them are if `options` is NULL. End
 * the clone with comm_finalize. On MPI and QMP, using two families at once needs `multithreaded`. QMP can't clone a
 * team. */
COMM_API int comm_clone(comm_t *comm, const comm_options_t *options, comm_t **clone);

#endif
