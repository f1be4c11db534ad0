#include "lane/tags.h"

#include "path/paths.h"

#include <stdlib.h>

enum { MOST_TAGS = 1 << 18 };

/* The tags that this rank's lanes hold. A search for free tags goes on from where the last search ended, so it takes
 * constant time while tags are plentiful. */
struct lc_lane_tags {
    uint32_t limit, next, next_fallback;
    bool has_wrapped, has_abandoned;
    uint8_t held[]; /* a bit for each tag */
};

static struct lc_lane_tags *tags_of(comm_t *comm)
{
    if (comm->lane_tags)
        return comm->lane_tags;
    uint32_t backends = lc_lane_tag_limit(comm), limit = backends < MOST_TAGS ? backends : MOST_TAGS;
    struct lc_lane_tags *tags = comm->lane_tags = calloc(1, sizeof *tags + limit / 8 + 1);
    if (tags) {
        tags->limit = limit;
        tags->next_fallback = backends;
    }
    return tags;
}

static void flip(struct lc_lane_tags *tags, const lc_tag_run_t *run)
{
    for (uint32_t tag = run->first; tag < run->first + run->count; tag++)
        tags->held[tag / 8] ^= (uint8_t)(1U << tag % 8);
}

static bool find_free_run(const struct lc_lane_tags *tags, uint32_t from, lc_tag_run_t *run)
{
    run->first = from;
    for (uint32_t tag = from; tag < tags->limit && tag - run->first < run->count; tag++)
        if (tags->held[tag / 8] >> tag % 8 & 1)
            run->first = tag + 1;
    return run->count <= tags->limit - run->first;
}

bool lc_lane_tags_take(comm_t *comm, uint32_t count, lc_tag_run_t *run)
{
    struct lc_lane_tags *tags = tags_of(comm);
    if (!tags)
        return false;
    *run = (lc_tag_run_t){.fallback = tags->next_fallback, .count = count, .is_unsafe = tags->has_abandoned};
    tags->next_fallback += count;
    run->is_held = find_free_run(tags, tags->next, run);
    if (!run->is_held) {
        tags->has_wrapped = true;
        run->is_held = find_free_run(tags, 0, run);
    }
    run->is_reused = tags->has_wrapped;
    if (run->is_held) {
        flip(tags, run);
        tags->next = run->first + count;
    }
    return true;
}

void lc_lane_tags_give(comm_t *comm, lc_tag_run_t *run)
{
    if (run->is_held)
        flip(comm->lane_tags, run);
    run->is_held = false;
}

void lc_lane_tags_note_abandoned(comm_t *comm)
{
    comm->lane_tags->has_abandoned = true;
}
