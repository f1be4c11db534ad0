/* Starting, using and ending an NCCL communicator.
 *
 * NCCL's nonblocking mode starts a thread for every group of operations, which would cost more than a small exchange.
 * So the communicator is a blocking one. The few NCCL calls that wait for other ranks run on a worker thread, so that
 * the rank can time out and abandon a call that never returns. */
#include "device_nccl/nccl.h"

#include "base/clock.h"
#include "base/thread.h"
#include "bootstrap/agree.h"
#include "core/wait.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_END (5 * LC_SECOND)

#define SHORTEST_SETUP_TIMEOUT (120 * LC_SECOND)

enum { TEXT_BYTES = 320, NAP_NANOSECONDS = 200000 };

struct lc_nccl {
    /* A reference count: one for the latcomm communicator, and one for each running worker thread. */
    atomic_int holders;
    pthread_mutex_t lock; /* held during NCCL calls, since only one thread at a time may use a communicator */
    lc_nccl_library_t *library;
    int device, rank, size;
    cudaStream_t stream; /* the rank's `nccl_stream` */
    lc_nccl_id_t id;
    bool is_open;
    char reason[TEXT_BYTES]; /* why NCCL can't be used, if opening the communicator has failed */

    atomic_flag has_ended; /* set by the first thread that aborts or destroys the communicator */
    /* COMM_OK, or the error for which the communicator was aborted. The text in `failure` is written first, so a thread
     * that sees an error here can read that text. */
    atomic_int status;
    char failure[TEXT_BYTES];
};

typedef struct nccl_worker {
    lc_nccl_t *nccl;
    const char *(*work)(struct nccl_worker *worker);
    const char *error;
    atomic_bool done;
    atomic_int holders; /* a reference count: one for the worker thread, and one for its starter */
    int count;
    lc_nccl_op_t ops[];
} nccl_worker_t;

static void release(lc_nccl_t *nccl)
{
    if (atomic_fetch_sub(&nccl->holders, 1) > 1)
        return;
    pthread_mutex_destroy(&nccl->lock);
    free(nccl->library);
    free(nccl);
}

static void release_worker(nccl_worker_t *worker)
{
    if (worker && atomic_fetch_sub(&worker->holders, 1) == 1)
        free(worker);
}

static void *run_worker(void *arg)
{
    nccl_worker_t *worker = arg;
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    cudaError_t error = cudaSetDevice(worker->nccl->device);
    worker->error = error == cudaSuccess ? worker->work(worker) : cudaGetErrorString(error);
    release(worker->nccl);
    atomic_store(&worker->done, true);
    release_worker(worker);
    return NULL;
}

/* Runs `work` on a new thread. Returns NULL if memory runs out or the thread can't be started. */
static nccl_worker_t *start_worker(lc_nccl_t *nccl, const char *(*work)(nccl_worker_t *), const lc_nccl_op_t *ops,
                                   int count)
{
    nccl_worker_t *worker = malloc(sizeof *worker + (size_t)count * sizeof *ops);
    if (!worker)
        return NULL;
    *worker = (nccl_worker_t){.nccl = nccl, .work = work, .holders = 2, .count = count};
    if (count)
        memcpy(worker->ops, ops, (size_t)count * sizeof *ops);
    pthread_t thread;
    atomic_fetch_add(&nccl->holders, 1);
    if (lc_thread_start(&thread, run_worker, worker) != 0) {
        atomic_fetch_sub(&nccl->holders, 1);
        free(worker);
        return NULL;
    }
    pthread_detach(thread);
    return worker;
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

uint64_t lc_nccl_setup_timeout(const comm_t *comm)
{
    uint64_t timeout = lc_gpu_timeout_nanoseconds(comm);
    return timeout > SHORTEST_SETUP_TIMEOUT ? timeout : SHORTEST_SETUP_TIMEOUT;
}

static int await_worker(comm_t *comm, const char *call, nccl_worker_t *worker, const char *doing)
{
    if (!worker)
        return lc_fail(comm, COMM_ERR_SYSTEM, call, "can't start a thread for NCCL");
    uint64_t timeout = lc_nccl_setup_timeout(comm);
    for (uint64_t waited = 0; !atomic_load(&worker->done) && waited < timeout;) {
        uint64_t began = lc_now();
        lc_progress(comm);
        lc_gpu_stay_awake(comm);
        nap();
        /* A pass of over a second means that the process was suspended, so it counts as only one second. */
        uint64_t step = lc_now() - began;
        waited += step < LC_SECOND ? step : LC_SECOND;
    }
    int status =
        !atomic_load(&worker->done)
            ? lc_fail(comm, COMM_ERR_TIMEOUT, call, "NCCL timed out after %g s while %s; NCCL_DEBUG=INFO shows where",
                      (double)timeout * 1e-9, doing)
        : worker->error ? lc_fail(comm, COMM_ERR_DEVICE, call, "NCCL failed while %s: %s", doing, worker->error)
                        : COMM_OK;
    release_worker(worker);
    return status;
}

static const char *initialize(nccl_worker_t *worker)
{
    lc_nccl_t *nccl = worker->nccl;
    return lc_nccl_init(nccl->library, &nccl->id, nccl->rank, nccl->size);
}

static int by_uuid(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(cudaUUID_t));
}

static int check_one_gpu_each(const comm_t *comm, const char *call)
{
    cudaUUID_t *uuids = malloc((size_t)comm->size * sizeof *uuids);
    if (!uuids)
        return lc_out_of_memory(comm, call);
    for (int rank = 0; rank < comm->size; rank++)
        uuids[rank] = lc_gpu(comm)->owners[lc_global_rank(comm, rank)].uuid;
    qsort(uuids, (size_t)comm->size, sizeof *uuids, by_uuid);
    bool shared = false;
    for (int rank = 1; rank < comm->size; rank++)
        shared |= by_uuid(&uuids[rank - 1], &uuids[rank]) == 0;
    free(uuids);
    if (lc_gpu(comm)->owners[comm_global_rank(comm)].ordinal < 0)
        return comm_fail(COMM_ERR_UNSUPPORTED, "NCCL needs comm_cuda_use_device, since rank %d took its GPU on demand",
                         comm->rank);
    return shared ? comm_fail(COMM_ERR_UNSUPPORTED, "NCCL needs a GPU for each rank, but some ranks share one")
                  : COMM_OK;
}

static int load(const comm_t *comm, const char *call, lc_nccl_t *nccl)
{
    COMM_TRY(check_one_gpu_each(comm, call));
    if (!lc_gpu(comm)->nccl_stream)
        COMM_TRY(lc_gpu_open_stream(comm, call, &lc_gpu(comm)->nccl_stream));
    nccl->stream = lc_gpu(comm)->nccl_stream;
    const char *error = lc_nccl_load(&nccl->library);
    if (!error && comm->rank == 0)
        error = lc_nccl_draw_id(nccl->library, &nccl->id);
    return error ? comm_fail(COMM_ERR_UNSUPPORTED, "rank %d can't load NCCL: %s", comm->rank, error) : COMM_OK;
}

/* ORs one ncclUniqueId into another. Only rank 0 has made an id, and the other ranks hold zeros, so an OR over all
 * ranks broadcasts it. */
static void merge_ids(void *into, const void *from)
{
    for (size_t i = 0; i < sizeof(lc_nccl_id_t); i++)
        ((unsigned char *)into)[i] |= ((const unsigned char *)from)[i];
}

static int join_others(comm_t *comm, const char *call, lc_nccl_t *nccl)
{
    COMM_TRY(lc_agree(comm, call, load(comm, call, nccl)));
    lc_nccl_id_t scratch;
    COMM_TRY(lc_fold_all(comm, call, &nccl->id, &scratch, sizeof scratch, merge_ids));
    int status = await_worker(comm, call, start_worker(nccl, initialize, NULL, 0), "starting");
    nccl->is_open = status == COMM_OK;
    return lc_agree(comm, call, status);
}

static int make(comm_t *comm, const char *call)
{
    lc_nccl_t *nccl = calloc(1, sizeof *nccl);
    if (!nccl)
        return lc_agree(comm, call, lc_out_of_memory(comm, call));
    *nccl = (lc_nccl_t){.holders = 1,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .device = lc_gpu(comm)->self.ordinal,
                        .rank = comm->rank,
                        .size = comm->size,
                        .has_ended = ATOMIC_FLAG_INIT};
    comm->nccl = nccl;
    int status = lc_agree(comm, call, COMM_OK);
    if (status == COMM_OK)
        status = join_others(comm, call, nccl);
    if (status == COMM_OK)
        return COMM_OK;
    lc_append(nccl->reason, sizeof nccl->reason, "%s", comm_error());
    if (nccl->is_open)
        lc_nccl_abort(nccl, status, "%s", comm_error());
    nccl->is_open = false;
    if (status == COMM_ERR_UNSUPPORTED || status == COMM_ERR_DEVICE)
        return COMM_OK;
    lc_nccl_close(comm);
    return status;
}

int lc_nccl_open(comm_t *comm, const char *call, lc_nccl_t **nccl, const char **reason)
{
    *nccl = NULL;
    if (!comm->nccl)
        COMM_TRY(make(comm, call));
    *reason = comm->nccl->reason;
    if (!comm->nccl->is_open)
        return COMM_OK;
    COMM_TRY(lc_agree(comm, call, lc_nccl_check(comm, call)));
    *nccl = comm->nccl;
    return COMM_OK;
}

static const char *queue(lc_nccl_t *nccl, const lc_nccl_op_t *ops, int count)
{
    pthread_mutex_lock(&nccl->lock);
    const char *error =
        atomic_load(&nccl->status) ? "it was aborted" : lc_nccl_group(nccl->library, ops, count, nccl->stream);
    pthread_mutex_unlock(&nccl->lock);
    return error;
}

int lc_nccl_queue(comm_t *comm, const char *call, const lc_nccl_op_t *ops, int count)
{
    const char *error = queue(comm->nccl, ops, count);
    if (!error)
        return COMM_OK;
    COMM_TRY(lc_nccl_check(comm, call));
    lc_nccl_abort(comm->nccl, COMM_ERR_DEVICE, "NCCL failed to queue an operation: %s", error);
    return lc_fail(comm, COMM_ERR_DEVICE, call, "NCCL failed to queue an operation: %s", error);
}

static const char *connect_peers(nccl_worker_t *worker)
{
    return queue(worker->nccl, worker->ops, worker->count);
}

int lc_nccl_connect(comm_t *comm, const char *call, const lc_nccl_op_t *ops, int count)
{
    int status = await_worker(comm, call, start_worker(comm->nccl, connect_peers, ops, count), "connecting");
    if (status != COMM_OK)
        lc_nccl_abort(comm->nccl, status, "%s", comm_error());
    return status;
}

int lc_nccl_check(const comm_t *comm, const char *call)
{
    int status = atomic_load(&comm->nccl->status);
    return status == COMM_OK ? COMM_OK : lc_fail(comm, status, call, "%s", comm->nccl->failure);
}

/* Aborts the NCCL communicator, on a worker thread. It first waits up to a second for any NCCL call in progress to
 * release the lock. A call that takes longer is stuck in NCCL, and only the abort can make it return. */
static const char *abort_communicator(nccl_worker_t *worker)
{
    lc_nccl_t *nccl = worker->nccl;
    bool locked = false;
    for (uint64_t began = lc_now();
         !(locked = pthread_mutex_trylock(&nccl->lock) == 0) && lc_now() - began < LC_SECOND;)
        nap();
    /* The lock needn't be kept, since later calls see the failure in `status` and don't enter NCCL. */
    if (locked)
        pthread_mutex_unlock(&nccl->lock);
    lc_nccl_end(nccl->library, true);
    return NULL;
}

void lc_nccl_abort(lc_nccl_t *nccl, int status, const char *format, ...)
{
    if (atomic_flag_test_and_set(&nccl->has_ended))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(nccl->failure, sizeof nccl->failure, format, arguments);
    va_end(arguments);
    atomic_store(&nccl->status, status);
    release_worker(start_worker(nccl, abort_communicator, NULL, 0));
}

void lc_nccl_look_for_errors(lc_nccl_t *nccl, const char *label)
{
    if (pthread_mutex_trylock(&nccl->lock) != 0)
        return;
    const char *error = atomic_load(&nccl->status) ? NULL : lc_nccl_asynchronous_error(nccl->library);
    pthread_mutex_unlock(&nccl->lock);
    if (error)
        lc_nccl_abort(nccl, COMM_ERR_DEVICE, "%s, route nccl: NCCL reported \"%s\"; NCCL_DEBUG=WARN says more", label,
                      error);
}

static const char *destroy_communicator(nccl_worker_t *worker)
{
    lc_nccl_end(worker->nccl->library, false);
    return NULL;
}

void lc_nccl_close(comm_t *comm)
{
    lc_nccl_t *nccl = comm->nccl;
    if (!nccl)
        return;
    bool was_opened = nccl->is_open || atomic_load(&nccl->status);
    if (nccl->is_open && !atomic_flag_test_and_set(&nccl->has_ended))
        release_worker(start_worker(nccl, destroy_communicator, NULL, 0));
    for (uint64_t began = lc_now(); was_opened && atomic_load(&nccl->holders) > 1 && lc_now() - began < LONGEST_END;)
        nap();
    release(nccl);
    comm->nccl = NULL;
}
