#include "device/peer_buffer.h"

#include "bootstrap/agree.h"
#include "core/family.h"
#include "core/shared.h"
#include "device/copy_kernel.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SWAP_TAG = 0x6770, LAST_CHANCE_MILLISECONDS = 2000, PROBE_TOKEN = 0x70726f62 };

struct lc_peer_buffer {
    char *base;
    /* One word for each peer, at the end of the allocation. A peer makes a trial write to its word, to test that its
     * GPU's stores arrive here. */
    uint32_t *probes;
    /* The number of peers that have this buffer mapped or have been invited to map it. The counter is in shared host
     * memory, and is allocated when the first peer is invited. */
    atomic_int *users;
    lc_list_t link;
};

/* What a rank sends a peer so that the peer can map its buffer. */
typedef struct {
    lc_export_t export;
    /* The offset in shared host memory of the buffer's `users` counter, or 0 if the buffer can't be exported. */
    uint64_t users;
    size_t probe; /* the offset in the buffer of the word for this peer's trial write */
} buffer_offer_t;

/* The outcome of mapping a peer's buffer, ordered from best to worst. Two ranks that map each other's buffers both take
 * the worse of their two outcomes. UNPROVEN means that the buffer is mapped, but that a trial write has yet to show
 * that stores to it arrive. */
typedef enum { OPENED, UNPROVEN, NOT_OFFERED, NO_PEER_ACCESS, NO_IPC, FAILED_PROBE } mapping_outcome_t;

static const char *const reasons[] = {
    [NOT_OFFERED] = "one end couldn't export its device memory",
    [NO_PEER_ACCESS] = "there is no peer access between the GPUs",
    [NO_IPC] = "cudaIpcOpenMemHandle failed at one end",
    [FAILED_PROBE] = "the GPUs have no native atomics between them, and a trial write didn't arrive"};

static bool has_ipc_peers(const comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (lc_gpu_route(comm, rank).kind == COMM_ROUTE_IPC)
            return true;
    return false;
}

static int allocate(comm_t *comm, const char *call, size_t bytes, lc_peer_buffer_t *buffer)
{
    size_t granule = has_ipc_peers(comm) ? LC_IPC_GRANULE : 1, probes_at = bytes + (-bytes & 3);
    bytes = probes_at + (size_t)comm->host_size * sizeof *buffer->probes;
    void *base = NULL;
    int status = lc_gpu_allocate(comm, call, (bytes + granule - 1) / granule * granule, &base);
    buffer->base = base;
    buffer->probes = base ? (uint32_t *)(void *)(buffer->base + probes_at) : NULL;
    return status;
}

int lc_peer_buffer_create(comm_t *comm, const char *call, size_t bytes, lc_peer_buffer_t **buffer)
{
    *buffer = NULL;
    COMM_TRY(lc_gpu_require(comm, call));
    lc_peer_buffers_reap(comm, false);
    lc_peer_buffer_t *made = calloc(1, sizeof *made);
    if (!made)
        return lc_out_of_memory(comm, call);
    int status = allocate(comm, call, bytes, made);
    if (status == COMM_OK)
        *buffer = made;
    else
        lc_peer_buffer_destroy(comm, made);
    return status;
}

char *lc_peer_buffer_base(const lc_peer_buffer_t *buffer)
{
    return buffer->base;
}

void lc_peer_buffer_leak(lc_peer_buffer_t *buffer)
{
    buffer->base = NULL;
}

void lc_peer_buffer_destroy(comm_t *comm, lc_peer_buffer_t *buffer)
{
    if (!buffer)
        return;
    lc_list_append(&comm->family->gpu->retired, &buffer->link);
    lc_peer_buffers_reap(comm, false);
}

void lc_peer_buffers_reap(comm_t *comm, bool is_last_chance)
{
    int naps = is_last_chance ? LAST_CHANCE_MILLISECONDS : 0;
    LC_LIST_EACH (node, &comm->family->gpu->retired) {
        lc_peer_buffer_t *buffer = LC_CONTAINER(node, lc_peer_buffer_t, link);
        for (; naps > 0 && buffer->users && atomic_load(buffer->users); naps--)
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        if (!buffer->users || atomic_load(buffer->users) == 0) {
            lc_gpu_free(buffer->base);
            lc_shared_release(comm, buffer->users);
        } else if (!is_last_chance) {
            continue;
        }
        /* If a peer never closed its mapping, the memory stays allocated until the process ends. */
        lc_list_remove(node);
        free(buffer);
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

static void make_offer(comm_t *comm, lc_peer_buffer_t *buffer, const lc_mapping_t *mapping, int index,
                       buffer_offer_t *offer)
{
    if (!buffer->users)
        buffer->users = lc_shared_allocate(comm, sizeof *buffer->users, 1);
    if (!buffer->users ||
        (mapping->route.kind == COMM_ROUTE_IPC &&
         !lc_cuda_worked(LC_BESIDE_CAPTURE(cudaIpcGetMemHandle(&offer->export.handle, buffer->base)))))
        return;
    atomic_fetch_add(buffer->users, 1);
    offer->export.base = buffer->base;
    offer->users = lc_shared_offset(comm, buffer->users);
    offer->probe = (size_t)((char *)&buffer->probes[index] - buffer->base);
}

static bool is_same_gpu(const comm_t *comm, const lc_gpu_owner_t *owner)
{
    return memcmp(&lc_gpu(comm)->self.uuid, &owner->uuid, sizeof owner->uuid) == 0;
}

char *lc_map_export(const comm_t *comm, const lc_gpu_owner_t *owner, comm_route_kind_t route, const lc_export_t *export)
{
    void *base = NULL;
    if (route == COMM_ROUTE_IPC)
        return lc_cuda_worked(
                   LC_BESIDE_CAPTURE(cudaIpcOpenMemHandle(&base, export->handle, cudaIpcMemLazyEnablePeerAccess)))
                   ? base
                   : NULL;
    cudaError_t error =
        is_same_gpu(comm, owner) ? cudaSuccess : LC_BESIDE_CAPTURE(cudaDeviceEnablePeerAccess(owner->ordinal, 0));
    return lc_cuda_worked(error) || error == cudaErrorPeerAccessAlreadyEnabled ? export->base : NULL;
}

void lc_unmap_export(comm_route_kind_t route, char *base)
{
    if (base && route == COMM_ROUTE_IPC)
        lc_cuda_worked(LC_BESIDE_CAPTURE(cudaIpcCloseMemHandle(base)));
}

/* CUDA promises that one GPU's acquire load sees another's release store only if their link has native atomics. */
static bool has_native_atomics(const comm_t *comm, const lc_gpu_owner_t *owner)
{
    if (is_same_gpu(comm, owner))
        return true;
    int native = 0, ordinal = lc_gpu_ordinal_of(&owner->uuid);
    return ordinal >= 0 &&
           lc_cuda_worked(cudaDeviceGetP2PAttribute(&native, cudaDevP2PAttrNativeAtomicSupported,
                                                    lc_gpu(comm)->self.ordinal, ordinal)) &&
           native;
}

static mapping_outcome_t take_offer(comm_t *comm, lc_mapping_t *mapping, const buffer_offer_t *offer)
{
    if (!offer->users)
        return NOT_OFFERED;
    const lc_gpu_owner_t *owner = &lc_gpu(comm)->owners[lc_global_rank(comm, mapping->rank)];
    mapping->users = lc_shared_at(comm, offer->users);
    mapping->base = lc_map_export(comm, owner, mapping->route.kind, &offer->export);
    if (!mapping->base)
        return mapping->route.kind == COMM_ROUTE_DEVICE ? NO_PEER_ACCESS : NO_IPC;
    return has_native_atomics(comm, owner) ? OPENED : UNPROVEN;
}

static bool pass_word(comm_t *comm, const char *call, lc_word_args_t args)
{
    cudaStream_t stream = lc_gpu(comm)->stream;
    return lc_cuda_worked(comm_kernel_launch(lc_word_kernel(), 1, 1, &args, stream)) &&
           lc_gpu_drain(comm, call, stream) == COMM_OK;
}

static mapping_outcome_t read_probe(comm_t *comm, const char *call, const uint32_t *probe)
{
    void *seen = NULL;
    bool arrived = lc_gpu_take_pinned(comm, call, sizeof *probe, &seen) == COMM_OK &&
                   pass_word(comm, call, (lc_word_args_t){.to = seen, .from = probe}) &&
                   *(uint32_t *)seen == PROBE_TOKEN;
    lc_gpu_give_pinned(comm, seen, sizeof *probe);
    return arrived ? OPENED : FAILED_PROBE;
}

/* The `count` peers whose buffers this rank will try to map. `offers` (how to map a buffer) and `verdicts` (how the
 * mapping went) have 2 * count entries each: first what this rank sends to each peer, then what it receives from
 * each. */
typedef struct {
    int count;
    int *ranks;
    lc_mapping_t **mappings;
    buffer_offer_t *offers;
    mapping_outcome_t *verdicts;
} candidates_t;

static int agree_on_verdicts(comm_t *comm, const char *call, const candidates_t *peers)
{
    mapping_outcome_t *mine = peers->verdicts, *theirs = mine + peers->count;
    COMM_TRY(lc_swap_with_peers(comm, call, peers->ranks, peers->count, mine, theirs, sizeof *mine));
    for (int i = 0; i < peers->count; i++)
        mine[i] = mine[i] > theirs[i] ? mine[i] : theirs[i];
    return COMM_OK;
}

/* Tests each mapping whose outcome is UNPROVEN. On both ranks, a kernel writes a word into the other rank's buffer, and
 * a second kernel then checks that the other rank's word has arrived. */
static int probe(comm_t *comm, const char *call, const lc_peer_buffer_t *buffer, const candidates_t *peers)
{
    for (int i = 0; i < peers->count; i++) {
        if (peers->verdicts[i] != UNPROVEN)
            continue;
        void *word = peers->mappings[i]->base + peers->offers[peers->count + i].probe;
        if (!pass_word(comm, call, (lc_word_args_t){.to = word, .value = PROBE_TOKEN}))
            peers->verdicts[i] = FAILED_PROBE;
    }
    COMM_TRY(agree_on_verdicts(comm, call, peers));
    for (int i = 0; i < peers->count; i++)
        if (peers->verdicts[i] == UNPROVEN)
            peers->verdicts[i] = read_probe(comm, call, &buffer->probes[i]);
    return agree_on_verdicts(comm, call, peers);
}

static int negotiate(comm_t *comm, const char *call, lc_peer_buffer_t *buffer, const candidates_t *peers)
{
    buffer_offer_t *theirs = peers->offers + peers->count;
    for (int i = 0; i < peers->count; i++)
        make_offer(comm, buffer, peers->mappings[i], i, &peers->offers[i]);
    COMM_TRY(lc_swap_with_peers(comm, call, peers->ranks, peers->count, peers->offers, theirs, sizeof *theirs));
    for (int i = 0; i < peers->count; i++)
        peers->verdicts[i] = take_offer(comm, peers->mappings[i], &theirs[i]);
    COMM_TRY(agree_on_verdicts(comm, call, peers));
    COMM_TRY(probe(comm, call, buffer, peers));
    for (int i = 0; i < peers->count; i++) {
        if (peers->verdicts[i] != OPENED) {
            lc_mappings_close(peers->mappings[i], 1);
            peers->mappings[i]->route = (comm_route_t){COMM_ROUTE_STAGED, reasons[peers->verdicts[i]]};
        }
    }
    return COMM_OK;
}

int lc_mappings_open(comm_t *comm, const char *call, lc_peer_buffer_t *buffer, lc_mapping_t *mappings, int count)
{
    size_t room = (size_t)count + 1;
    candidates_t peers = {0, calloc(room, sizeof(int)), calloc(room, sizeof(lc_mapping_t *)),
                          calloc(2 * room, sizeof(buffer_offer_t)), calloc(2 * room, sizeof(mapping_outcome_t))};
    bool allocated = peers.ranks && peers.mappings && peers.offers && peers.verdicts;
    for (int i = 0; i < count; i++) {
        mappings[i] = (lc_mapping_t){.rank = mappings[i].rank, .route = lc_gpu_route(comm, mappings[i].rank)};
        if (allocated && is_direct(mappings[i].route)) {
            peers.ranks[peers.count] = mappings[i].rank;
            peers.mappings[peers.count++] = &mappings[i];
        }
    }
    int status = allocated ? negotiate(comm, call, buffer, &peers) : lc_out_of_memory(comm, call);
    free(peers.ranks);
    free(peers.mappings);
    free(peers.offers);
    free(peers.verdicts);
    return status;
}

void lc_mappings_close(lc_mapping_t *mappings, int count)
{
    for (int i = 0; i < count; i++) {
        lc_mapping_t *mapping = &mappings[i];
        lc_unmap_export(mapping->route.kind, mapping->base);
        if (mapping->users)
            atomic_fetch_sub(mapping->users, 1);
        mapping->base = NULL;
        mapping->users = NULL;
    }
}
