#include "device_message/send_pool.h"

#include "core/family.h"
#include "core/shared.h"
#include "core/wait.h"
#include "core/watchdog.h"
#include "device/peer_buffer.h"

#include <stdlib.h>
#include <time.h>

#define MOST_POOL_BYTES ((size_t)2 << 30)

enum { MOST_SLABS = 16, MOST_SLOTS = 4096, SMALLEST_SLOT = 256, LAST_CHANCE_MILLISECONDS = 2000 };

/* A send pool is a few allocations of device memory, called slabs, which are cut into slots. A message names its slot
 * by a 64-bit reference. The lowest SLOT_BITS bits hold the slot's number plus one, the next SLAB_BITS bits hold the
 * slab's number, and the rest hold the slot's offset in the slab. */
enum { SLOT_BITS = 16, SLAB_BITS = 8 };

enum { REFUSED = -1 };

/* The part of a pool that lies in shared host memory. It stays until the family ends, since peers may read it at any
 * time. */
typedef struct {
    lc_gpu_owner_t owner;
    atomic_bool closed;
    atomic_int users; /* the number of peers that have mapped slabs */
    atomic_int slab_count;
    lc_export_t slabs[MOST_SLABS];
    atomic_bool busy[MOST_SLOTS];
    /* For each rank of the host, how many of the slabs that rank has mapped. It is REFUSED if the rank can't map them,
     * or has unmapped them for good. */
    atomic_int mapped[];
} shared_pool_t;

typedef struct {
    /* The shared part of the peer's pool. It is NULL until this rank has added itself to that pool's `users`. */
    shared_pool_t *record;
    comm_route_kind_t route;
    char *bases[MOST_SLABS];
} peer_pool_t;

struct lc_send_pool {
    comm_t *root;
    shared_pool_t *record; /* the shared part of this pool; NULL until the first send */
    bool is_full;          /* cudaMalloc has failed once, so the pool doesn't try to grow again */
    size_t total_bytes, last_bytes, last_used;
    int slot_count;
    struct {
        uint64_t reference;
        size_t bytes;
        int peer;
    } slots[MOST_SLOTS];
    /* This rank's mappings of the pools of the host's ranks, indexed by member of the segment. */
    peer_pool_t mappings[];
};

static int member_of(const comm_t *root, int rank)
{
    return lc_member_index(root->family, rank);
}

static shared_pool_t *record_of(const comm_t *root, int rank)
{
    uint64_t offset = atomic_load(&lc_shared_member(root, rank)->device_pool);
    return offset ? lc_shared_at(root, offset) : NULL;
}

static int slab_of(uint64_t reference)
{
    return (int)(reference >> SLOT_BITS & ((1 << SLAB_BITS) - 1));
}

lc_send_pool_t *lc_send_pool_create(comm_t *root)
{
    lc_send_pool_t *pool = calloc(1, sizeof *pool + (size_t)lc_segment(root)->members * sizeof(peer_pool_t));
    if (pool)
        pool->root = root;
    return pool;
}

static bool publish(lc_send_pool_t *pool)
{
    comm_t *root = pool->root;
    pool->record =
        lc_shared_allocate(root, sizeof(shared_pool_t) + (size_t)lc_segment(root)->members * sizeof(atomic_int), 1);
    if (!pool->record)
        return false;
    pool->record->owner = lc_gpu(root)->self;
    atomic_store(&lc_shared_member(root, root->rank)->device_pool, lc_shared_offset(root, pool->record));
    return true;
}

/* Adds a slab with room for a slot of `slot_bytes`, and returns whether it could. Each slab is at least as large as all
 * earlier ones together, so that a few slabs serve any pattern of messages. */
static bool add_slab(lc_send_pool_t *pool, size_t slot_bytes)
{
    shared_pool_t *record = pool->record;
    int count = atomic_load(&record->slab_count);
    size_t bytes = slot_bytes > pool->total_bytes ? slot_bytes : pool->total_bytes;
    bytes += -bytes & (LC_IPC_GRANULE - 1);
    if (pool->is_full || count == MOST_SLABS || pool->total_bytes + bytes > MOST_POOL_BYTES)
        return false;
    void *base = NULL;
    pool->is_full = !lc_cuda_worked(LC_BESIDE_CAPTURE(cudaMalloc(&base, bytes)));
    if (pool->is_full)
        return false;
    /* If getting the IPC handle fails, other processes can't map the slab and stage their messages, while threads of
     * this process still use it. */
    lc_cuda_worked(LC_BESIDE_CAPTURE(cudaIpcGetMemHandle(&record->slabs[count].handle, base)));
    record->slabs[count].base = base;
    atomic_store(&record->slab_count, count + 1);
    pool->total_bytes += pool->last_bytes = bytes;
    pool->last_used = 0;
    return true;
}

static int add_slot(lc_send_pool_t *pool, size_t bytes)
{
    if (pool->slot_count == MOST_SLOTS || (pool->last_used + bytes > pool->last_bytes && !add_slab(pool, bytes)))
        return -1;
    uint64_t slab = (uint64_t)atomic_load(&pool->record->slab_count) - 1;
    int slot = pool->slot_count++;
    pool->slots[slot].reference = ((uint64_t)pool->last_used << SLAB_BITS | slab) << SLOT_BITS | (uint64_t)(slot + 1);
    pool->slots[slot].bytes = bytes;
    pool->last_used += bytes;
    return slot;
}

static size_t size_class(size_t bytes)
{
    return bytes <= SMALLEST_SLOT ? SMALLEST_SLOT : (size_t)1 << (64 - __builtin_clzll(bytes - 1));
}

uint64_t lc_send_pool_take(lc_send_pool_t *pool, int peer, size_t bytes)
{
    const lc_gpu_owner_t *me = &lc_gpu(pool->root)->self;
    bool may_export = lc_has_thread_ranks(pool->root) || peer == pool->root->rank ? me->device_copy : me->ipc;
    if (!may_export || bytes > MOST_POOL_BYTES || (!pool->record && !publish(pool)))
        return 0;
    int mapped = atomic_load(&pool->record->mapped[member_of(pool->root, peer)]), slot = 0;
    if (mapped == REFUSED)
        return 0;
    bytes = size_class(bytes);
    while (slot < pool->slot_count && (pool->slots[slot].bytes != bytes || atomic_load(&pool->record->busy[slot])))
        slot++;
    if (slot == pool->slot_count)
        slot = add_slot(pool, bytes);
    if (slot < 0 || slab_of(pool->slots[slot].reference) >= mapped)
        return 0;
    pool->slots[slot].peer = peer;
    atomic_store(&pool->record->busy[slot], true);
    return pool->slots[slot].reference;
}

void lc_send_pool_map(lc_send_pool_t *pool, int peer)
{
    const comm_t *root = pool->root;
    peer_pool_t *mapping = &pool->mappings[member_of(root, peer)];
    shared_pool_t *record = record_of(root, peer);
    if (!record)
        return;
    atomic_int *note = &record->mapped[member_of(root, root->rank)];
    int mapped = atomic_load(note), listed = atomic_load(&record->slab_count);
    if (mapped == REFUSED || mapped == listed)
        return;
    if (!mapping->record) {
        mapping->record = record;
        mapping->route = lc_gpu_route_on_host(&lc_gpu(root)->self, &record->owner).kind;
        atomic_fetch_add(&record->users, 1);
    }
    /* The pool's owner may be freeing the slabs just now. It sets `closed` and then reads `users`, whereas this rank
     * has raised `users` and now reads `closed`. So either the owner sees this user and keeps the slabs, or this rank
     * sees that the pool is closed. */
    bool works = mapping->route != COMM_ROUTE_STAGED && !atomic_load(&record->closed);
    for (; works && mapped < listed; mapped++)
        works = (mapping->bases[mapped] = lc_map_export(root, &record->owner, mapping->route, &record->slabs[mapped]));
    atomic_store(note, works ? mapped : REFUSED);
}

char *lc_send_pool_address(const lc_send_pool_t *pool, int owner, uint64_t reference)
{
    int slab = slab_of(reference);
    char *base = owner == pool->root->rank ? pool->record->slabs[slab].base
                                           : pool->mappings[member_of(pool->root, owner)].bases[slab];
    return base + (reference >> (SLOT_BITS + SLAB_BITS));
}

void lc_send_pool_release(const lc_send_pool_t *pool, int owner, uint64_t reference)
{
    shared_pool_t *record =
        owner == pool->root->rank ? pool->record : pool->mappings[member_of(pool->root, owner)].record;
    atomic_store(&record->busy[(reference & ((1 << SLOT_BITS) - 1)) - 1], false);
}

comm_route_t lc_send_pool_route(const comm_t *root, int sender, int receiver)
{
    const shared_pool_t *record = record_of(root, sender);
    int mapped = record ? atomic_load(&record->mapped[member_of(root, receiver)]) : 0;
    if (mapped == REFUSED)
        return (comm_route_t){COMM_ROUTE_STAGED,
                              "the receiver can't map the sender's device memory, or its route is off"};
    if (mapped == 0)
        return (comm_route_t){
            COMM_ROUTE_STAGED,
            "the receiver maps the sender's device memory after a first message, unless the route is off"};
    return (comm_route_t){lc_has_thread_ranks(root) || sender == receiver ? COMM_ROUTE_DEVICE : COMM_ROUTE_IPC, ""};
}

int lc_send_pool_pending_receiver(const lc_send_pool_t *pool)
{
    for (int slot = 0; pool && slot < pool->slot_count; slot++)
        if (atomic_load(&pool->record->busy[slot]))
            return pool->slots[slot].peer;
    return COMM_NO_RANK;
}

/* Waits until the receivers have copied all messages out of this pool, or no longer can. A send completes before its
 * receiver has made that copy, so the pool may still be in use when all sends are done. */
static void await_receivers(const lc_send_pool_t *pool)
{
    lc_waiter_t waiter = lc_waiter(pool->root, "comm_finalize");
    for (int slot = 0; slot < pool->slot_count; slot++)
        while (atomic_load(&pool->record->busy[slot]) &&
               atomic_load(&pool->record->mapped[member_of(pool->root, pool->slots[slot].peer)]) != REFUSED &&
               !lc_peer_is_gone(pool->root->family, pool->slots[slot].peer))
            if (lc_wait_step(&waiter) != COMM_OK)
                return;
}

static void free_slabs(const lc_send_pool_t *pool)
{
    shared_pool_t *record = pool->record;
    atomic_store(&record->closed, true);
    atomic_store(&lc_shared_member(pool->root, pool->root->rank)->device_pool, 0);
    for (int naps = LAST_CHANCE_MILLISECONDS; naps > 0 && atomic_load(&record->users); naps--)
        nanosleep(&(struct timespec){.tv_nsec = LC_MILLISECOND}, NULL);
    /* If a peer still has the slabs mapped, they stay allocated until the process ends. */
    for (int slab = 0; slab < atomic_load(&record->slab_count) && !atomic_load(&record->users); slab++)
        lc_gpu_free(record->slabs[slab].base);
}

void lc_send_pool_destroy(lc_send_pool_t *pool)
{
    if (!pool)
        return;
    for (peer_pool_t *mapping = pool->mappings; mapping < pool->mappings + lc_segment(pool->root)->members; mapping++) {
        for (int slab = 0; slab < MOST_SLABS; slab++)
            lc_unmap_export(mapping->route, mapping->bases[slab]);
        if (mapping->record) {
            atomic_store(&mapping->record->mapped[member_of(pool->root, pool->root->rank)], REFUSED);
            atomic_fetch_sub(&mapping->record->users, 1);
        }
    }
    if (pool->record) {
        await_receivers(pool);
        free_slabs(pool);
    }
    free(pool);
}
