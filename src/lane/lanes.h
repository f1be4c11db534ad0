/* Lanes are the one-way links of a fixed capacity on which plans exchange. Their two ends are paired once, at creation.
 *
 * Between hosts, a lane is one message of the backend's, matched by a tag of its own. Within a host nothing is matched:
 * the sender's outbox is the receiver's inbox, so one copy moves the data. That memory has two slots. A send is done
 * once the receiver has posted the same exchange, which frees the other slot, so an idle lane's outbox may be written.
 * Lanes count their own exchanges, and any subset may be used at a time, as long as both ends do the same. */
#ifndef LC_LANES_H
#define LC_LANES_H

#include "base/peer_copy.h"
#include "core/communicator.h"

typedef struct lc_lanes lc_lanes_t;

typedef struct {
    bool is_send;
    bool loopback; /* a lane to this rank uses shared memory or the backend instead of a copy; the same on both ends */
    int rank;
    uint32_t id;             /* the same on both ends, and unique per rank and direction */
    size_t capacity;         /* the same on both ends */
    size_t descriptor_bytes; /* see lc_lane_descriptor; the same on both ends */
    char name[24];           /* for reports: "+x", "(1,0,-1,0)" */
    bool whole_pages;        /* its slots share no page, so that they can be pinned; the same on both ends */
    /* A GPU buffer to use as the lane's slot, if the backend carries the lane with a tag of its own. */
    void *device_memory;
} lc_lane_spec_t;

/* The smallest page size. It stands in for the real one wherever two hosts must compute the same sizes. */
enum { LC_PAGE_BYTES = 4096 };

/* Collective, and fails on all ranks or none. Lane i is specs[i]. Ends that don't pair up are COMM_ERR_MISMATCH
 * where both ranks list each other. `label` is copied. */
int lc_lanes_create(comm_t *comm, const char *call, const char *label, const lc_lane_spec_t *specs, int count,
                    lc_lanes_t **lanes);

/* Involves no other rank, and withdraws any messages in flight. */
void lc_lanes_destroy(lc_lanes_t *lanes);

/* Where an idle send lane's next message is written, aligned to 64 bytes. It changes from exchange to exchange. */
void *lc_lane_outbox(lc_lanes_t *lanes, int lane);

/* The lane's choice between ordinary and streaming stores; NULL if copies of `bytes` always use plain ones. */
lc_store_policy_t *lc_lane_store_policy(lc_lanes_t *lanes, int lane, size_t bytes);

/* Ends a copy into an outbox. If it used streaming stores, the next flush issues the fence that they need. */
void lc_lanes_end_copy(lc_lanes_t *lanes, const lc_peer_copy_t *copy);

/* Sends `bytes` from the outbox. */
void lc_lane_send(lc_lanes_t *lanes, int lane, size_t bytes);

/* Sends from `buffer` instead, which stays unchanged until the lane is done, if the backend takes it with no copy.
 * Otherwise it does nothing, and returns false. */
bool lc_lane_send_unpacked(lc_lanes_t *lanes, int lane, const comm_buffer_t *buffer);

/* Gives up the inbox's contents, and expects `bytes`. Post receives before sends. */
void lc_lane_receive(lc_lanes_t *lanes, int lane, size_t bytes);

/* Tells peers on this host of all sends and receives since the last flush. Required before waiting. */
void lc_lanes_flush(lc_lanes_t *lanes);

/* Whether the lane's message has completed or failed. Poll it around lc_wait_step or lc_progress. */
bool lc_lane_done(lc_lanes_t *lanes, int lane);

/* The status of a lane that is done; sets comm_error() if it failed. */
int lc_lane_result(lc_lanes_t *lanes, int lane, const char *call);

/* What a receive lane got, aligned to 64 bytes. It may be changed, and is valid until the lane's next receive. */
void *lc_lane_inbox(lc_lanes_t *lanes, int lane);

/* Memory beside the outbox of a send lane, or the inbox of a receive lane, that the sender writes and that goes with
 * the message. It starts as zeros and keeps its contents, so what hasn't changed stays in the receiver's cache. Only
 * for lanes in shared memory. */
void *lc_lane_descriptor(const lc_lanes_t *lanes, int lane);

comm_route_t lc_lane_route(const lc_lanes_t *lanes, int lane);

#endif
