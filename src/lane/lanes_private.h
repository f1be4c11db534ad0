/* Shared by the making of lanes and their use. */
#ifndef LC_LANES_PRIVATE_H
#define LC_LANES_PRIVATE_H

#include "core/observe.h"
#include "lane/lanes.h"
#include "lane/tags.h"
#include "path/paths.h"

typedef struct {
    /* Each end counts its exchanges, and stores that count in the other end's memory. */
    uint32_t count;
    bool pending;
    bool direct; /* the sender writes the receiver's slots; else `message` carries slots[0] */
    int status;
    /* Where the peer stores its count for this end, and where this end stores its own for the peer. */
    atomic_uint *heard, *told;
    char *slots[2], *descriptors[2];
    lc_member_t *member;      /* the peer, for waking it; NULL if it is this rank */
    lc_checksum_t *checksums; /* one per slot */
    lc_store_policy_t policy;
    size_t bytes;
    const char *fate;
    uint32_t found_crc;
    lc_message_t message;
    lc_lane_spec_t spec;
    char label[128];
    lc_track_t track;
} lc_lane_t;

/* The lanes between this rank and one peer. */
typedef struct {
    lc_lane_t **lanes; /* receives by id, then sends by id */
    int receives, sends;
    char *mine, *theirs; /* the two ends' blocks, with the counters, checksums and inboxes of each */
    bool is_private;     /* `mine` is from malloc */
    lc_tag_run_t tags;   /* of the receives, if they take the backend */
} lc_bundle_t;

struct lc_lanes {
    comm_t *comm;
    lc_watched_t watched;
    lc_lane_t **untold; /* lanes whose new counts the next flush stores */
    int untold_count;
    bool needs_fence;
    lc_lane_t **sorted;
    lc_bundle_t *bundles;
    int bundle_count, count;
    uint32_t serial; /* counts the communicator's sets of lanes, and is the same on all its ranks */
    lc_sender_t sender;
    lc_lane_t lanes[];
};

/* The watchdog's callbacks for lanes in shared memory. Other lanes are messages, which it watches anyway. */
void lc_lanes_fail_orphans(lc_watched_t *watched, uint64_t now);
void lc_lanes_list_pending(lc_watched_t *watched, lc_pending_t *pending);

#endif
