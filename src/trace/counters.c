/* Counters by name, and the public calls on them and on regions. */
#include "base/hash.h"
#include "core/progress_thread.h"
#include "trace/observer.h"
#include "trace/ranges.h"

#include <stdlib.h>
#include <string.h>

static lc_counter_t *enlist(lc_observer_t *observer, lc_counter_t *counter)
{
    counter->index = observer->counter_count++;
    LC_RECORD(observer, "n", counter->name, counter->index);
    return observer->counters[counter->index] = counter;
}

static lc_counter_t *shared_counter(lc_observer_t *observer, comm_counter_kind_t kind)
{
    if (*observer->others.name)
        return &observer->others;
    observer->others = (lc_counter_t){.kind = kind, .name = "all others"};
    return enlist(observer, &observer->others);
}

lc_counter_t *lc_counter_of(lc_observer_t *observer, comm_counter_kind_t kind, const char *name)
{
    size_t length = strnlen(name, COMM_MAX_NAME_BYTES);
    /* Only a name's length and its first and last eight bytes are hashed, for speed. A match is then compared in
     * full. */
    uint64_t ends[2] = {0};
    size_t part = length < sizeof *ends ? length : sizeof *ends;
    memcpy(&ends[0], name, part);
    memcpy(&ends[1], name + length - part, part);
    uint64_t hash = lc_hash_value(lc_hash_value(length << 8 | kind, ends[0]), ends[1]);
    for (int i = 0; i < observer->counter_count; i++) {
        lc_counter_t *counter = observer->counters[i];
        if (counter->hash == hash && memcmp(counter->name, name, length) == 0)
            return counter;
    }
    lc_counter_t *counter = observer->counter_count < COMM_MAX_COUNTERS - 1 ? calloc(1, sizeof *counter) : NULL;
    if (!counter)
        return shared_counter(observer, kind);
    counter->hash = hash;
    counter->kind = kind;
    memcpy(counter->name, name, length);
    return enlist(observer, counter);
}

lc_counter_t *lc_route_counter(lc_observer_t *observer, comm_route_kind_t route, int use)
{
    static const char *const uses[LC_ROUTE_USES] = {"send", "receive", "collective"};
    lc_counter_t **counter = &observer->routes[route][use];
    if (!*counter) {
        char name[32] = "";
        lc_append(name, sizeof name, "%s %s", comm_route_name(route), uses[use]);
        *counter = lc_counter_of(observer, COMM_COUNTER_ROUTE, name);
    }
    return *counter;
}

int comm_counter_count(const comm_t *comm)
{
    LC_ENTER(comm);
    return !comm ? -1 : comm->observer ? comm->observer->counter_count : 0;
}

int comm_counter(const comm_t *comm, int index, comm_counter_t *counter)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_REQUIRE(comm, __func__, counter);
    LC_ENTER(comm);
    if (index < 0 || index >= comm_counter_count(comm))
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "index is %d, but there are %d counters%s", index,
                       comm_counter_count(comm), comm->observer ? "" : "; set COMM_STATS=1");
    const lc_counter_t *kept = comm->observer->counters[index];
    *counter = (comm_counter_t){.kind = kept->kind,
                                .name = kept->name,
                                .calls = kept->totals[LC_CALLS],
                                .bytes = kept->totals[LC_BYTES_MOVED],
                                .waiting = (double)kept->totals[LC_WAITING] / LC_SECOND,
                                .overlapped = (double)kept->totals[LC_OVERLAPPED] / LC_SECOND,
                                .starting = (double)kept->totals[LC_STARTING] / LC_SECOND};
    return COMM_OK;
}

int comm_counters_reset(comm_t *comm)
{
    LC_REQUIRE(NULL, __func__, comm);
    lc_observer_t *observer = comm->observer;
    if (!observer)
        return COMM_OK;
    LC_ENTER(comm);
    for (int i = 0; i < observer->counter_count; i++)
        memset(observer->counters[i]->totals, 0, sizeof observer->counters[i]->totals);
    observer->unnamed = 0;
    observer->reset_at = lc_observer_now(observer);
    observer->outside_at_reset = observer->outside + observer->reset_at - observer->left;
    return COMM_OK;
}

int comm_region_begin(comm_t *comm, const char *name)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_REQUIRE(comm, __func__, name);
    lc_observer_t *observer = comm->observer;
    if (!observer)
        return COMM_OK;
    LC_ENTER(comm);
    if (observer->region_depth == COMM_MAX_REGION_DEPTH)
        return lc_fail(comm, COMM_ERR_STATE, __func__, "%d regions are open, which is the limit; is an end missing?",
                       COMM_MAX_REGION_DEPTH);
    lc_open_region_t *region = &observer->regions[observer->region_depth++];
    *region = (lc_open_region_t){lc_counter_of(observer, COMM_COUNTER_REGION, name), lc_observer_now(observer),
                                 observer->starting, observer->waiting};
    LC_RECORD(observer, "b", NULL, (int64_t)region->since, region->counter->index);
    lc_range_push("", name);
    return COMM_OK;
}

int comm_region_end(comm_t *comm)
{
    LC_REQUIRE(NULL, __func__, comm);
    lc_observer_t *observer = comm->observer;
    if (!observer)
        return COMM_OK;
    LC_ENTER(comm);
    if (observer->region_depth == 0)
        return lc_fail(comm, COMM_ERR_STATE, __func__, "no region is open");
    const lc_open_region_t *region = &observer->regions[--observer->region_depth];
    uint64_t now = lc_observer_now(observer), spent = now - region->since;
    uint64_t starting = observer->starting - region->starting_before;
    uint64_t waiting = observer->waiting - region->waiting_before;
    lc_count(region->counter, 0, waiting, spent > starting + waiting ? spent - starting - waiting : 0);
    region->counter->totals[LC_STARTING] += starting;
    LC_RECORD(observer, "e", NULL, (int64_t)now);
    lc_range_pop();
    lc_recording_flush_if_due(observer, now);
    return COMM_OK;
}
