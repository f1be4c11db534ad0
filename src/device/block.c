#include "device/block.h"

#include "core/agree.h"
#include "core/engine.h"
#include "core/shared.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* An IPC handle exposes the whole 2 MiB page around a smaller allocation, other allocations included. */
#define IPC_GRANULE ((size_t)2 << 20)

enum { SWAP_TAG = 0x6770, LAST_CHANCE_MILLISECONDS = 2000 };

struct lc_block {
    char *base;
    atomic_int *users; /* windows on it, counted in the host's shared memory; NULL if there was never one */
    lc_list_t link;
};

typedef struct {
    cudaIpcMemHandle_t handle;
    char *base;
    uint64_t users; /* an offset in shared memory; 0 if nothing is on offer */
} offer_t;

typedef enum { OPENED, NOT_OFFERED, NO_PEER_ACCESS, NO_IPC } verdict_t;

static const char *const reasons[] = {[NOT_OFFERED] = "one end couldn't export its device memory",
                                      [NO_PEER_ACCESS] = "there is no peer access between the GPUs",
                                      [NO_IPC] = "cudaIpcOpenMemHandle failed at one end"};

static bool has_ipc_peers(const comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (lc_gpu_route(comm, rank).kind == COMM_ROUTE_IPC)
            return true;
    return false;
}

static int allocate(comm_t *comm, const char *call, size_t bytes, lc_block_t *block)
{
    void *base = NULL;
    size_t granule = has_ipc_peers(comm) ? IPC_GRANULE : 1;
    LC_CUDA(comm, call, cudaMalloc(&base, bytes ? (bytes + granule - 1) / granule * granule : granule));
    block->base = base;
    LC_CUDA(comm, call, cudaMemsetAsync(base, 0, bytes, lc_gpu(comm)->stream));
    return lc_gpu_drain(comm, call, lc_gpu(comm)->stream);
}

int lc_block_create(comm_t *comm, const char *call, size_t bytes, lc_block_t **block)
{
    *block = NULL;
    COMM_TRY(lc_gpu_require(comm, call));
    lc_blocks_reap(comm, false);
    lc_block_t *made = calloc(1, sizeof *made);
    if (!made)
        return lc_out_of_memory(comm, call);
    int status = allocate(comm, call, bytes, made);
    if (status == COMM_OK)
        *block = made;
    else
        lc_block_destroy(comm, made);
    return status;
}

char *lc_block_base(const lc_block_t *block)
{
    return block->base;
}

void lc_block_destroy(comm_t *comm, lc_block_t *block)
{
    if (!block)
        return;
    lc_list_append(&comm->engine->gpu->retired, &block->link);
    lc_blocks_reap(comm, false);
}

void lc_blocks_reap(comm_t *comm, bool is_last_chance)
{
    int naps = is_last_chance ? LAST_CHANCE_MILLISECONDS : 0;
    LC_LIST_EACH (node, &comm->engine->gpu->retired) {
        lc_block_t *block = LC_CONTAINER(node, lc_block_t, link);
        for (; naps > 0 && block->users && atomic_load(block->users); naps--)
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        if (!block->users || atomic_load(block->users) == 0) {
            lc_cuda_worked(cudaFree(block->base));
            lc_shared_release(comm, block->users);
        } else if (!is_last_chance) {
            continue;
        }
        /* Memory that a peer never closed is left to the end of the process. */
        lc_list_remove(node);
        free(block);
    }
}

int lc_swap_with_peers(comm_t *comm, const char *call, const int *ranks, int count, const void *mine, void *theirs,
                       size_t item_bytes)
{
    lc_message_t *messages = calloc(2 * (size_t)count + 1, sizeof *messages);
    if (!messages)
        return lc_out_of_memory(comm, call);
    for (int i = 0; i < 2 * count; i++) {
        bool sends = i % 2;
        const char *items = sends ? mine : theirs;
        lc_message_init(&messages[i], comm, sends ? LC_SEND : LC_RECV, ranks[i / 2], LC_SPACE_SETUP, SWAP_TAG, call);
        lc_setup_start(&messages[i], comm_contiguous(items + (size_t)(i / 2) * item_bytes, item_bytes));
    }
    int status = COMM_OK;
    for (int i = 0; i < 2 * count; i++) {
        if (status == COMM_OK)
            status = lc_setup_wait(&messages[i], call);
        lc_message_destroy(&messages[i]);
    }
    free(messages);
    return status;
}

static bool is_direct(comm_route_t route)
{
    return route.kind == COMM_ROUTE_DEVICE || route.kind == COMM_ROUTE_IPC;
}

static void make_offer(comm_t *comm, lc_block_t *block, const lc_window_t *window, offer_t *offer)
{
    if (!block->users)
        block->users = lc_shared_allocate(comm, sizeof *block->users, 1);
    if (!block->users ||
        (window->route.kind == COMM_ROUTE_IPC && !lc_cuda_worked(cudaIpcGetMemHandle(&offer->handle, block->base))))
        return;
    atomic_fetch_add(block->users, 1);
    offer->base = block->base;
    offer->users = lc_shared_offset(comm, block->users);
}

static bool enable_peer_access(const comm_t *comm, int rank)
{
    if (rank == comm->rank || lc_gpu_is_shared_with(comm, rank))
        return true;
    cudaError_t error = cudaDeviceEnablePeerAccess(lc_gpu(comm)->owners[lc_global_rank(comm, rank)].ordinal, 0);
    return lc_cuda_worked(error) || error == cudaErrorPeerAccessAlreadyEnabled;
}

static verdict_t take_offer(comm_t *comm, lc_window_t *window, const offer_t *offer)
{
    if (!offer->users)
        return NOT_OFFERED;
    window->users = lc_shared_at(comm, offer->users);
    void *base = offer->base;
    if (window->route.kind == COMM_ROUTE_DEVICE && !enable_peer_access(comm, window->rank))
        return NO_PEER_ACCESS;
    if (window->route.kind == COMM_ROUTE_IPC &&
        !lc_cuda_worked(cudaIpcOpenMemHandle(&base, offer->handle, cudaIpcMemLazyEnablePeerAccess)))
        return NO_IPC;
    window->base = base;
    return OPENED;
}

/* The second half of `offers` and of `verdicts` is the peers'. */
static int negotiate(comm_t *comm, const char *call, lc_block_t *block, lc_window_t *windows, int count, int *ranks,
                     offer_t *offers, verdict_t *verdicts)
{
    int tried = 0;
    for (lc_window_t *window = windows; window < windows + count; window++) {
        if (!is_direct(window->route))
            continue;
        make_offer(comm, block, window, &offers[tried]);
        ranks[tried++] = window->rank;
    }
    COMM_TRY(lc_swap_with_peers(comm, call, ranks, tried, offers, offers + count, sizeof *offers));
    for (int w = 0, i = 0; w < count; w++)
        if (is_direct(windows[w].route)) {
            verdicts[i] = take_offer(comm, &windows[w], &offers[count + i]);
            i++;
        }
    COMM_TRY(lc_swap_with_peers(comm, call, ranks, tried, verdicts, verdicts + count, sizeof *verdicts));
    for (int w = 0, i = 0; w < count; w++) {
        if (!is_direct(windows[w].route))
            continue;
        verdict_t worse = verdicts[i] > verdicts[count + i] ? verdicts[i] : verdicts[count + i];
        i++;
        if (worse != OPENED) {
            lc_windows_close(&windows[w], 1);
            windows[w].route = (comm_route_t){COMM_ROUTE_STAGED, reasons[worse]};
        }
    }
    return COMM_OK;
}

int lc_windows_open(comm_t *comm, const char *call, lc_block_t *block, lc_window_t *windows, int count)
{
    for (int i = 0; i < count; i++)
        windows[i] = (lc_window_t){.rank = windows[i].rank, .route = lc_gpu_route(comm, windows[i].rank)};
    int *ranks = calloc((size_t)count + 1, sizeof *ranks);
    offer_t *offers = calloc(2 * (size_t)count + 1, sizeof *offers);
    verdict_t *verdicts = calloc(2 * (size_t)count + 1, sizeof *verdicts);
    int status = ranks && offers && verdicts ? negotiate(comm, call, block, windows, count, ranks, offers, verdicts)
                                             : lc_out_of_memory(comm, call);
    free(ranks);
    free(offers);
    free(verdicts);
    return status;
}

void lc_windows_close(lc_window_t *windows, int count)
{
    for (int i = 0; i < count; i++) {
        lc_window_t *window = &windows[i];
        if (window->base && window->route.kind == COMM_ROUTE_IPC)
            lc_cuda_worked(cudaIpcCloseMemHandle(window->base));
        if (window->users)
            atomic_fetch_sub(window->users, 1);
        window->base = NULL;
        window->users = NULL;
    }
}
