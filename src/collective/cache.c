#include "collective/cache.h"

#include "collective/state.h"

enum { TAG_COLLECTIVE, TAG_SENDRECV };
enum { LARGE_BUFFER = 64 << 10 };

static void init_entry(lc_cached_t *cached, comm_t *comm, uint32_t tag)
{
    cached->schedule = (lc_schedule_t){.comm = comm, .space = LC_SPACE_BLOCKING, .tag = tag};
    /* Checking mode must check every byte, so it uses only messages. This rules out the steps that block: collectives
     * in shared memory and those of the backend. */
    cached->schedule.may_block = !lc_verifying(comm);
}

void lc_cache_init(lc_schedule_cache_t *cache, comm_t *comm)
{
    for (int i = 0; i < LC_CACHED_SCHEDULES; i++)
        init_entry(&cache->recent[i], comm, TAG_COLLECTIVE);
    init_entry(&cache->large, comm, TAG_COLLECTIVE);
    init_entry(&cache->sendrecv, comm, TAG_SENDRECV);
}

static void forget(lc_cached_t *cached)
{
    cached->described.operation.kind = 0;
    cached->shortcut = 0;
    lc_schedule_clear(&cached->schedule);
}

bool lc_cache_evict(lc_cached_t *cached)
{
    forget(cached);
    return lc_schedule_release(&cached->schedule);
}

bool lc_cache_release(lc_schedule_cache_t *cache)
{
    bool released = lc_cache_evict(&cache->large);
    released &= lc_cache_evict(&cache->sendrecv);
    for (int i = 0; i < LC_CACHED_SCHEDULES; i++)
        released &= lc_cache_evict(&cache->recent[i]);
    return released;
}

lc_schedule_t *lc_cache_prepare(lc_schedule_cache_t *cache, const comm_collective_t *what)
{
    if (lc_sizes_are_private(what->kind) || what->send_counts || what->recv_counts)
        forget(&cache->large);
    return &cache->large.schedule;
}

static bool same_reducer(const lc_reducer_t *a, const lc_reducer_t *b)
{
    return a->type == b->type && a->op == b->op && a->element_bytes == b->element_bytes &&
           a->user.combine == b->user.combine && a->user.arg == b->user.arg;
}

/* Returns whether two operations can use the same schedule. Neither may have a count for each rank. */
static bool same_operation(const lc_operation_t *a, const lc_operation_t *b)
{
    return a->kind == b->kind && a->send.unit == b->send.unit && a->send.base == b->send.base &&
           a->recv.base == b->recv.base && a->root == b->root &&
           (!a->reducer || same_reducer(a->reducer, b->reducer)) &&
           (a->kind != COMM_SENDRECV || (a->to == b->to && a->from == b->from && a->recv.unit == b->recv.unit));
}

static void build(lc_schedule_cache_t *cache, lc_cached_t *cached, const lc_described_t *described)
{
    cached->described = *described;
    if (described->operation.reducer)
        cached->described.operation.reducer = &cached->described.reducer;
    cached->schedule.label = lc_kind_name(described->operation.kind);
    lc_build_described(&cached->schedule, &cached->described);
    cache->builds++;
}

lc_cached_t *lc_cache_find(lc_schedule_cache_t *cache, const lc_described_t *described)
{
    const lc_operation_t *operation = &described->operation;
    /* The schedule of an operation with a count for each rank is never reused. The user's counts may be read only
     * during the call, so the next call's counts can't be compared with them. */
    if (lc_sizes_are_private(operation->kind) || operation->send.counts || operation->recv.counts) {
        build(cache, &cache->large, described);
        cache->large.described.operation.kind = 0;
        return &cache->large;
    }
    lc_cached_t *entries = cache->recent;
    if (operation->kind == COMM_SENDRECV)
        entries = &cache->sendrecv;
    else if (described->send_extent > LARGE_BUFFER || described->recv_extent > LARGE_BUFFER)
        entries = &cache->large;

    lc_cached_t *oldest = entries;
    for (int i = 0; i < (entries == cache->recent ? LC_CACHED_SCHEDULES : 1); i++) {
        if (same_operation(&entries[i].described.operation, operation)) {
            entries[i].last_used = ++cache->uses;
            return &entries[i];
        }
        oldest = entries[i].last_used < oldest->last_used ? &entries[i] : oldest;
    }
    forget(oldest);
    build(cache, oldest, described);
    oldest->last_used = ++cache->uses;
    return oldest;
}
