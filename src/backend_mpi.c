/* The backend that moves bytes between processes over MPI 3. This file has its channels and its vtable. */
#include "backend_mpi.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

/* MPI starts once in a process, so these variables, which decide when latcomm finalizes it, are global. */
static atomic_int open_channels;
static atomic_bool started_here;

static int out_of_memory(void)
{
    comm_fail(COMM_ERR_MEMORY, "out of memory");
    return COMM_ERR_MEMORY;
}

static int wrap(MPI_Comm comm, comm_channel_t **channel)
{
    int size = 0;
    MPI_Comm_size(comm, &size);
    lc_mpi_channel_t *made = *channel = calloc(1, sizeof *made + (size_t)size * sizeof(lc_mpi_credits_t));
    if (!made) {
        MPI_Comm_free(&comm);
        return out_of_memory();
    }
    made->comm = comm;
    made->size = size;
    made->guards_receives = lc_mpi_may_overrun();
    MPI_Comm_rank(comm, &made->rank);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    open_channels++;
    return COMM_OK;
}

static comm_backend_threads_t threads_allowed(void)
{
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    return level == MPI_THREAD_MULTIPLE     ? COMM_BACKEND_ANY_THREADS
           : level == MPI_THREAD_SERIALIZED ? COMM_BACKEND_ONE_THREAD
                                            : COMM_BACKEND_MAIN_THREAD;
}

static int ensure_running(const comm_backend_open_t *how)
{
    COMM_TRY(lc_mpi_check_library());
    int started = 0, ended = 0, level = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (ended || (!started && how->native))
        return comm_fail(COMM_ERR_STATE, "MPI %s", ended ? "has been finalized" : "isn't initialized");
    if (!started) {
        COMM_TRY(CHECKED(MPI_Init_thread, how->argc, how->argv,
                         how->multithreaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, &level));
        started_here = true;
    }
    MPI_Query_thread(&level);
    if (how->multithreaded && level < MPI_THREAD_MULTIPLE)
        return comm_fail(COMM_ERR_UNSUPPORTED, "multithreaded needs MPI_THREAD_MULTIPLE, but MPI gives level %d",
                         level);
    return COMM_OK;
}

static int open_mpi(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    COMM_TRY(ensure_running(how));
    MPI_Comm given = how->native ? *(const MPI_Comm *)how->native : MPI_COMM_WORLD, comm = MPI_COMM_NULL;
    int is_inter = 0, has_bound = 0, *tag_bound = NULL;
    if (given == MPI_COMM_NULL || (MPI_Comm_test_inter(given, &is_inter), is_inter))
        return comm_fail(COMM_ERR_ARGUMENT, "the MPI communicator is %s",
                         is_inter ? "an intercommunicator" : "MPI_COMM_NULL");
    COMM_TRY(CHECKED(MPI_Comm_dup, given, &comm));
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &tag_bound, &has_bound);
    *limits = (comm_backend_limits_t){.largest_message = SIZE_MAX,
                                      .tags = COMM_BACKEND_FEWEST_TAGS,
                                      .splits_alone = true,
                                      .device_pointers = lc_mpi_is_gpu_aware(),
                                      .threads = threads_allowed(),
                                      .guards_receives = lc_mpi_may_overrun()};
    if (has_bound)
        limits->tags = *tag_bound == INT_MAX ? INT_MAX : *tag_bound + 1;
    MPI_Comm_rank(comm, &limits->rank);
    MPI_Comm_size(comm, &limits->size);
    return wrap(comm, channel);
}

/* Frees the channel's MPI communicator, unless a message on it may never have been received. MPI would reuse the freed
 * communicator's context, and deliver that message on a later communicator. So such a communicator is left for
 * MPI_Finalize to free. */
static void free_communicator(lc_mpi_channel_t *channel)
{
    int has_unmatched = 0;
    lc_mpi_absorb_credits(channel);
    for (int probes = 0; probes < 2 && !has_unmatched; probes++) /* the first probe may only make progress */
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, channel->comm, &has_unmatched, MPI_STATUS_IGNORE);
    if (!has_unmatched && !channel->has_abandoned)
        MPI_Comm_free(&channel->comm);
}

/* Finalizes MPI. MPICH 4.0 over UCX's TCP hangs in MPI_Finalize if one rank is already in that call while another still
 * polls: the first rank gets its connections closed, and then stops answering. So on MPICH before 4.1, a pause first
 * lets all ranks get past their last poll. */
static void end_mpi(void)
{
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40100000
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
#endif
    MPI_Finalize();
}

static void close_mpi(comm_channel_t *channel)
{
    int ended = 0;
    MPI_Finalized(&ended);
    if (!ended)
        free_communicator(channel);
    lc_mpi_started_free(&((lc_mpi_channel_t *)channel)->started);
    free(channel);
    if (--open_channels == 0 && started_here && !ended)
        end_mpi();
}

static int split(comm_channel_t *channel, const comm_backend_split_t *how, comm_channel_t **part)
{
    *part = NULL;
    if (!how->count)
        return COMM_OK;
    MPI_Comm parent = ((lc_mpi_channel_t *)channel)->comm, comm = MPI_COMM_NULL;
    MPI_Group all, members;
    COMM_TRY(CHECKED(MPI_Comm_group, parent, &all));
    int status = CHECKED(MPI_Group_incl, all, how->count, how->members, &members);
    MPI_Group_free(&all);
    COMM_TRY(status);
    status = CHECKED(MPI_Comm_create_group, parent, members, LC_MPI_SPLIT_TAG, &comm);
    MPI_Group_free(&members);
    return status == COMM_OK ? wrap(comm, part) : status;
}

static bool probe(comm_channel_t *channel, int peer, int *tag, size_t *bytes)
{
    MPI_Status status;
    int found = 0;
    lc_mpi_channel_t *on = channel;
    lc_mpi_collect_credits(on, peer);
    MPI_Iprobe(peer, MPI_ANY_TAG, on->comm, &found, &status);
    if (found) {
        *tag = status.MPI_TAG;
        *bytes = lc_mpi_bytes_of(&status);
    }
    return found;
}

static void poke(comm_channel_t *channel)
{
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, LC_MPI_POKE_TAG, ((lc_mpi_channel_t *)channel)->comm, &found, MPI_STATUS_IGNORE);
}

static void abort_job(comm_channel_t *channel, int exit_code)
{
    (void)channel;
    MPI_Abort(MPI_COMM_WORLD, exit_code);
}

/* Whether strided sends are handed to MPI as datatypes. That pays on Open MPI, which within a host packs them straight
 * into its shared buffers. MPICH's datatypes are slower than packing by hand. */
#ifdef OPEN_MPI
enum { SENDS_STRIDES = true };
#else
enum { SENDS_STRIDES = false };
#endif

const comm_backend_t *comm_backend_mpi(void)
{
    static const comm_backend_t backend = {.size = sizeof backend,
                                           .name = "mpi",
                                           .open = open_mpi,
                                           .close = close_mpi,
                                           .split = split,
                                           .declare = lc_mpi_declare,
                                           .start = lc_mpi_start,
                                           .test = lc_mpi_test,
                                           .release = lc_mpi_release,
                                           .abort = abort_job,
                                           .cancel = lc_mpi_cancel,
                                           .trust_sizes = lc_mpi_trust_sizes,
                                           .poke = poke,
                                           .collective = lc_mpi_collective,
                                           .probe = probe,
                                           .start_strided = SENDS_STRIDES ? lc_mpi_start_strided : NULL};
    return &backend;
}

int comm_mpi_adopt(MPI_Comm native, const comm_options_t *options, comm_t **comm)
{
    return comm_backend_adopt(comm_backend_mpi(), &native, options, comm);
}

int comm_mpi_export(comm_t *comm, MPI_Comm *native)
{
    comm_channel_t *channel = NULL;
    COMM_TRY(comm_backend_export(comm, comm_backend_mpi(), native ? &channel : NULL));
    if (native && channel) {
        *native = ((lc_mpi_channel_t *)channel)->comm;
        MPI_Comm_set_errhandler(*native, MPI_ERRORS_ARE_FATAL);
        free(channel);
        open_channels--;
    }
    return COMM_OK;
}

/* MPI_Comm_f2c may be called only while MPI runs. Open MPI gives NULL for a number that names no communicator. */
int comm_adopt_fint(int native, const comm_options_t *options, comm_t **comm)
{
    int started = 0, ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    MPI_Comm given = started && !ended ? MPI_Comm_f2c(native) : MPI_COMM_NULL;
    return comm_mpi_adopt(given ? given : MPI_COMM_NULL, options, comm);
}

int comm_export_fint(comm_t *comm, int *native)
{
    MPI_Comm made = MPI_COMM_NULL;
    COMM_TRY(comm_mpi_export(comm, native ? &made : NULL));
    if (native)
        *native = (int)MPI_Comm_c2f(made);
    return COMM_OK;
}
