/* Lanes are the one-way connections of a fixed capacity on which plans exchange ghosts. The two ends of a lane are
 * paired once, at creation.
 *
 * Between hosts, a lane is one message of the backend's, matched by a tag of its own. Within a host nothing is matched:
 * the sender's outbox is the receiver's inbox, so one copy moves the data. That memory has two slots, which exchanges
 * use in turn. A send is done once the receiver has posted its receive for the same exchange, since the receiver then
 * no longer needs the other slot. So the outbox may be written whenever no send is under way on the lane.
 *
 * Each lane counts its own exchanges. So an exchange may use any subset of the lanes, as long as both ends of each lane
 * agree. */
#ifndef LC_LANES_H
#define LC_LANES_H

#include "base/peer_copy.h"
#include "core/communicator.h"

typedef struct lc_lanes lc_lanes_t;

/* Describes this rank's end of one lane. Both ends must give the same `loopback`, `id`, `capacity`,
 * `descriptor_bytes` and `whole_pages`. */
typedef struct {
    bool is_send;
    /* A lane to this rank itself goes through shared memory or the backend, as one to a neighbour would. */
    bool loopback;
    int rank;
    uint32_t id;             /* pairs the two ends; unique among the sends to `rank`, or among the receives from it */
    size_t capacity;         /* the most bytes that one message may have */
    size_t descriptor_bytes; /* see lc_lane_descriptor */
    char name[24];           /* the lane's name in reports, such as "+x" or "(1,0,-1,0)" */
    bool whole_pages;        /* the lane's slots share no page with other data, so that they can be pinned */
    /* A GPU buffer to use as the lane's outbox or inbox, or NULL. It is used only if the backend carries the lane with
     * a tag of its own. */
    void *device_memory;
} lc_lane_spec_t;

/* The smallest page size. It stands in for the real one wherever two hosts must compute the same sizes. */
enum { LC_PAGE_BYTES = 4096 };

/* Creates `count` lanes, of which lane i follows specs[i]. The call is collective, and fails on all ranks or on none.
 * If two ranks each list lanes with the other, but those lanes don't pair up, it fails with COMM_ERR_MISMATCH. `label`
 * names the lanes in reports, and is copied. */
int lc_lanes_create(comm_t *comm, const char *call, const char *label, const lc_lane_spec_t *specs, int count,
                    lc_lanes_t **lanes);

/* Frees the lanes, and withdraws any messages in flight. It involves no other rank. */
void lc_lanes_destroy(lc_lanes_t *lanes);

/* Returns where to write the next message of a send lane that has no send under way. The address is aligned to 64
 * bytes, and can change from one exchange to the next. */
void *lc_lane_outbox(lc_lanes_t *lanes, int lane);

/* Returns the store policy, the choice between ordinary and streaming stores, for a copy of `bytes` into the lane's
 * outbox. Returns NULL if such a copy always uses ordinary stores. */
lc_store_policy_t *lc_lane_store_policy(lc_lanes_t *lanes, int lane, size_t bytes);

/* Ends a copy into an outbox. If the copy used streaming stores, the next lc_lanes_flush issues the fence that they
 * need. */
void lc_lanes_end_copy(lc_lanes_t *lanes, const lc_peer_copy_t *copy);

/* Sends `bytes` from the outbox. */
void lc_lane_send(lc_lanes_t *lanes, int lane, size_t bytes);

/* Sends straight from `buffer` rather than from the outbox, if the backend carries the lane and can take that buffer
 * without packing. The buffer must then stay unchanged until the lane is done. Otherwise it does nothing, and returns
 * false. */
bool lc_lane_send_unpacked(lc_lanes_t *lanes, int lane, const comm_buffer_t *buffer);

/* Posts a receive of `bytes` on the lane. The message that was in the inbox must no longer be read. Post an exchange's
 * receives before its sends. */
void lc_lane_receive(lc_lanes_t *lanes, int lane, size_t bytes);

/* Tells the peers on this host of all sends and receives since the last flush. It must be called before waiting for
 * them. */
void lc_lanes_flush(lc_lanes_t *lanes);

/* Returns whether the lane's message has completed or failed. Call lc_wait_step or lc_progress between polls. */
bool lc_lane_done(lc_lanes_t *lanes, int lane);

/* Returns the status of a lane that is done, and sets comm_error() if it failed. */
int lc_lane_result(lc_lanes_t *lanes, int lane, const char *call);

/* Returns the address of the message that a receive lane got, aligned to 64 bytes. The caller may change the message,
 * which is valid until the lane's next receive. */
void *lc_lane_inbox(lc_lanes_t *lanes, int lane);

/* Returns the lane's descriptor: `descriptor_bytes` of memory that the sender writes and the receiver reads along with
 * the message. Each slot has its own descriptor. A send lane returns that of its outbox, and a receive lane that of its
 * inbox. A descriptor starts as zeros and keeps its contents, so the sender can leave unchanged values alone, and they
 * stay in the receiver's cache. A lane that the backend carries has no descriptors. */
void *lc_lane_descriptor(const lc_lanes_t *lanes, int lane);

comm_route_t lc_lane_route(const lc_lanes_t *lanes, int lane);

#endif
