/* The types that lanes_create.c, which makes lanes, shares with lanes.c, which exchanges on them. */
#ifndef LC_LANES_PRIVATE_H
#define LC_LANES_PRIVATE_H

#include "core/observe.h"
#include "lane/lanes.h"
#include "lane/tags.h"
#include "path/paths.h"

typedef struct {
    /* How many exchanges this end has posted. If `direct` is set, each end also stores its count in the other end's
     * memory. */
    uint32_t count;
    bool pending;
    /* The sender writes straight into the receiver's slots. Otherwise the lane has only one slot, which `message` sends
     * or receives through the backend. */
    bool direct;
    int status;
    /* `heard` is where the peer stores its `count` for this end to read. `told` is where this end stores its own
     * `count` for the peer. */
    atomic_uint *heard, *told;
    char *slots[2], *descriptors[2];
    lc_member_t *member;      /* the peer, for waking it; NULL if it is this rank or the lane isn't direct */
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

/* A bundle: all the lanes between this rank and one peer. */
typedef struct {
    lc_lane_t **lanes; /* the receive lanes in order of id, and then the send lanes in order of id */
    int receives, sends;
    /* This rank's block of memory and the peer's. Each holds the counters, checksums and inboxes that its owner
     * reads. */
    char *mine, *theirs;
    bool is_private;   /* `mine` is from malloc */
    lc_tag_run_t tags; /* the tags of the receive lanes, if the backend carries them */
} lc_bundle_t;

struct lc_lanes {
    comm_t *comm;
    lc_watched_t watched;
    lc_lane_t **untold; /* the direct lanes whose new `count` the next flush must store for their peers */
    int untold_count;
    bool needs_fence;
    lc_lane_t **sorted;
    lc_bundle_t *bundles;
    int bundle_count, count;
    uint32_t serial; /* this set's number among the communicator's sets of lanes; the same on all its ranks */
    lc_sender_t sender;
    lc_lane_t lanes[];
};

/* The watchdog's callbacks for lanes that have `direct` set. Every other lane is carried by a message, which the
 * watchdog watches anyway. */
void lc_lanes_fail_orphans(lc_watched_t *watched, uint64_t now);
void lc_lanes_list_pending(lc_watched_t *watched, lc_pending_t *pending);

#endif
