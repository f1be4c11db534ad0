/* The backend's tags for lanes. The receiving end chooses them, and gets them back when its plan is freed. */
#ifndef LC_LANE_TAGS_H
#define LC_LANE_TAGS_H

#include "core/communicator.h"

/* A run of consecutive tags, as the receiving end offers it to the sending end. */
typedef struct {
    uint32_t first;    /* meaningful if `is_held` */
    uint32_t fallback; /* used otherwise: tags beyond the backend's range, which latcomm matches itself */
    uint32_t count;
    bool is_held;   /* enough of the backend's tags were free */
    bool is_reused; /* earlier lanes have had some of them */
    bool is_unsafe; /* this rank has abandoned a lane's message, which could match a later lane with its tag */
    bool unused;
} lc_tag_run_t;

/* Reserves `count` consecutive tags, if so many are free. False if out of memory. */
bool lc_lane_tags_take(comm_t *comm, uint32_t count, lc_tag_run_t *run);

/* Does nothing unless the run is held. */
void lc_lane_tags_give(comm_t *comm, lc_tag_run_t *run);

/* Call it when a lane is destroyed with its message under way. */
void lc_lane_tags_note_abandoned(comm_t *comm);

/* Returns the first tag of the run that the receiving end has chosen. Both ends get the same answer. */
static inline uint32_t lc_first_lane_tag(const lc_tag_run_t *receivers, const lc_tag_run_t *senders)
{
    bool may_be_stale = receivers->is_reused && (receivers->is_unsafe || senders->is_unsafe);
    return receivers->is_held && !may_be_stale ? receivers->first : receivers->fallback;
}

#endif
