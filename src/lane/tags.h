/* The backend's tags for lanes. A lane's receiving end chooses the tag, and gets it back when the plan is freed. */
#ifndef LC_LANE_TAGS_H
#define LC_LANE_TAGS_H

#include "core/communicator.h"

/* The consecutive tags that a rank has chosen for the lanes on which it receives from one peer. It sends this struct to
 * that peer. */
typedef struct {
    uint32_t first; /* the first of the backend's tags that are reserved, if `is_held` */
    /* The first tag to use if `first` can't be. These tags lie beyond the backend's range, so latcomm matches them
     * itself, in envelopes. */
    uint32_t fallback;
    uint32_t count;
    bool is_held;   /* enough of the backend's tags were free, and they are now reserved */
    bool is_reused; /* earlier lanes may have had some of the reserved tags */
    /* This rank has destroyed a lane with a message under way. That message could match a later lane with the same
     * tag. */
    bool is_unsafe;
    bool unused;
} lc_tag_run_t;

/* Fills in *run, and reserves `count` consecutive tags of the backend's for it if so many are free. Returns false only
 * if out of memory. */
bool lc_lane_tags_take(comm_t *comm, uint32_t count, lc_tag_run_t *run);

/* Frees the tags that lc_lane_tags_take reserved for `run`, if any. */
void lc_lane_tags_give(comm_t *comm, lc_tag_run_t *run);

/* Records that a lane was destroyed with its message under way, so that later lanes avoid tags that have been used
 * before. */
void lc_lane_tags_note_abandoned(comm_t *comm);

/* Returns the first tag of the lanes from one rank to another, given the lc_tag_run_t of each. Both ends get the same
 * answer. It is the receiver's reserved tag, unless there is none, or an abandoned message of either rank could still
 * match one of the reserved tags. Then it is the receiver's fallback. */
static inline uint32_t lc_first_lane_tag(const lc_tag_run_t *receivers, const lc_tag_run_t *senders)
{
    bool may_be_stale = receivers->is_reused && (receivers->is_unsafe || senders->is_unsafe);
    return receivers->is_held && !may_be_stale ? receivers->first : receivers->fallback;
}

#endif
