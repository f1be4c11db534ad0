/* Sending, receiving and waiting on lanes. */
#include "base/copy.h"
#include "lane/lanes_private.h"

#include <assert.h>
#include <inttypes.h>

void *lc_lane_outbox(lc_lanes_t *lanes, int lane)
{
    return lanes->lanes[lane].slots[~lanes->lanes[lane].count & 1];
}

lc_store_policy_t *lc_lane_store_policy(lc_lanes_t *lanes, int lane, size_t bytes)
{
    lc_lane_t *self = &lanes->lanes[lane];
    return self->member && lc_is_long_copy(&lanes->comm->family->caches, bytes) ? &self->policy : NULL;
}

void lc_lanes_end_copy(lc_lanes_t *lanes, const lc_peer_copy_t *copy)
{
    lanes->needs_fence |= lc_peer_copy_end(copy);
}

void *lc_lane_inbox(lc_lanes_t *lanes, int lane)
{
    return lanes->lanes[lane].slots[lanes->lanes[lane].count & 1];
}

void *lc_lane_descriptor(const lc_lanes_t *lanes, int lane)
{
    const lc_lane_t *self = &lanes->lanes[lane];
    return self->descriptors[(self->count + self->spec.is_send) & 1];
}

static void post(lc_lanes_t *lanes, lc_lane_t *lane, const comm_buffer_t *buffer, size_t bytes)
{
    lane->bytes = bytes;
    lane->count++;
    if (LC_OBSERVING(lanes->comm))
        lc_hooks(lanes->comm)
            ->lane(&lanes->sender, &lane->track, &lane->message, lane->spec.name,
                   (uint64_t)lanes->serial << 32 | lane->spec.id, bytes);
    if (!lane->direct) {
        lane->message.flags = (uint8_t)((lane->message.flags & ~LC_LIBRARY_BUFFER) | (buffer ? 0 : LC_LIBRARY_BUFFER));
        lc_message_start(&lane->message, buffer ? *buffer : comm_contiguous(lane->slots[0], bytes));
    } else if (lane->status != COMM_ERR_PEER) {
        lane->status = COMM_OK;
        lane->pending = true;
        assert(lanes->untold_count < lanes->count);
        lanes->untold[lanes->untold_count++] = lane;
    }
}

static uint32_t slot_crc(const lc_lane_t *lane)
{
    comm_buffer_t slot = comm_contiguous(lane->slots[lane->count & 1], lane->bytes);
    return lc_buffer_crc(&slot, lane->bytes);
}

bool lc_lane_send_unpacked(lc_lanes_t *lanes, int lane, const comm_buffer_t *buffer)
{
    lc_lane_t *self = &lanes->lanes[lane];
    bool takes = !self->direct && (lc_is_dense(buffer) || (self->message.path == LC_PATH_TAGGED &&
                                                           lc_tagged_takes_strides(&self->message, buffer)));
    if (takes)
        post(lanes, self, buffer, buffer->block * buffer->count);
    return takes;
}

void lc_lane_send(lc_lanes_t *lanes, int lane, size_t bytes)
{
    lc_lane_t *self = &lanes->lanes[lane];
    post(lanes, self, NULL, bytes);
    if (self->direct && lanes->comm->family->settings.verify)
        self->checksums[self->count & 1] = (lc_checksum_t){.sequence = self->count, .crc = slot_crc(self)};
}

void lc_lane_receive(lc_lanes_t *lanes, int lane, size_t bytes)
{
    post(lanes, &lanes->lanes[lane], NULL, bytes);
}

void lc_lanes_flush(lc_lanes_t *lanes)
{
    lc_shuffle(lanes->comm->family);
    if (lanes->needs_fence)
        lc_store_fence();
    lanes->needs_fence = false;
    /* The counters are stored one right after another, so that those on one cache line reach the peer in one transfer
     * of the line. */
    for (int i = 0; i < lanes->untold_count; i++)
        atomic_store_explicit(lanes->untold[i]->told, lanes->untold[i]->count, memory_order_release);
    for (int i = 0; i < lanes->untold_count; i++)
        if (lanes->untold[i]->member)
            lc_member_wake(lanes->untold[i]->member);
    lanes->comm->family->progress.activity += (uint64_t)lanes->untold_count;
    lanes->untold_count = 0;
}

static bool peer_has_caught_up(const lc_lane_t *lane)
{
    return (int32_t)(atomic_load_explicit(lane->heard, memory_order_acquire) - lane->count) >= 0;
}

/* Prefetches all the cache lines of a short message at once. A receive lane prefetches the message that has arrived. A
 * send lane prefetches its next outbox for writing, since the peer has just finished reading that slot. For a long
 * message the hardware prefetches by itself. */
static inline void look_ahead(const lc_lane_t *lane)
{
    for (size_t at = 0; at < lane->bytes; at += LC_LINE_BYTES) {
        if (lane->spec.is_send)
            lc_claim_line(lane->slots[~lane->count & 1] + at);
        else
            __builtin_prefetch(lane->slots[lane->count & 1] + at);
    }
}

static inline bool is_done(lc_lanes_t *lanes, lc_lane_t *self)
{
    if (!self->pending)
        return lc_message_done(&self->message);
    if (!peer_has_caught_up(self))
        return false;
    self->pending = false;
    if (self->member && !lc_is_long_copy(&lanes->comm->family->caches, self->bytes))
        look_ahead(self);
    lanes->comm->family->progress.activity++;
    if (lanes->comm->family->settings.verify && !self->spec.is_send) {
        const lc_checksum_t *checksum = &self->checksums[self->count & 1];
        self->found_crc = slot_crc(self);
        if (checksum->sequence != self->count || checksum->crc != self->found_crc)
            self->status = COMM_ERR_CORRUPT;
    }
    return true;
}

bool lc_lane_done(lc_lanes_t *lanes, int lane)
{
    if (!is_done(lanes, &lanes->lanes[lane]))
        return false;
    if (LC_OBSERVING(lanes->comm))
        lc_hooks(lanes->comm)->lane_done(lanes->comm->observer, &lanes->sender, &lanes->lanes[lane].track);
    return true;
}

static void describe(const lc_lane_t *lane, char *text, size_t capacity)
{
    lc_message_t as_message = lane->message;
    as_message.bytes = lane->bytes;
    lc_message_describe(&as_message, text, capacity);
}

static int report(const lc_lanes_t *lanes, const lc_lane_t *lane, const char *call)
{
    char text[LC_ERROR_BYTES] = "";
    describe(lane, text, sizeof text);
    if (lane->status == COMM_ERR_PEER)
        return lc_fail(lanes->comm, lane->status, call, "%s: that rank %s", text, lane->fate);
    const lc_checksum_t *checksum = &lane->checksums[lane->count & 1];
    return lc_fail(lanes->comm, lane->status, call,
                   "%s: sequence number %" PRIu64 " was sent with CRC %08" PRIx32 ", and %" PRIu32
                   " arrived with %08" PRIx32,
                   text, checksum->sequence, checksum->crc, lane->count, lane->found_crc);
}

int lc_lane_result(lc_lanes_t *lanes, int lane, const char *call)
{
    const lc_lane_t *self = &lanes->lanes[lane];
    return self->status == COMM_OK ? lc_message_result(&self->message, call) : report(lanes, self, call);
}

comm_route_t lc_lane_route(const lc_lanes_t *lanes, int lane)
{
    return lc_message_route(&lanes->lanes[lane].message, lanes->lanes[lane].spec.capacity);
}

void lc_lanes_fail_orphans(lc_watched_t *watched, uint64_t now)
{
    lc_lanes_t *lanes = LC_CONTAINER(watched, lc_lanes_t, watched);
    for (lc_lane_t *lane = lanes->lanes; lane < lanes->lanes + lanes->count; lane++) {
        if (!lane->pending)
            continue;
        lane->fate = lc_peer_fate(lanes->comm->family, lc_global_rank(lanes->comm, lane->spec.rank), now);
        if (lane->fate && !peer_has_caught_up(lane)) {
            lane->pending = false;
            lane->status = COMM_ERR_PEER;
        }
    }
}

void lc_lanes_list_pending(lc_watched_t *watched, lc_pending_t *pending)
{
    const lc_lanes_t *lanes = LC_CONTAINER(watched, lc_lanes_t, watched);
    int last_rank = COMM_NO_RANK;
    for (const lc_lane_t *lane = lanes->lanes; lane < lanes->lanes + lanes->count; lane++) {
        if (!lane->pending || peer_has_caught_up(lane) || !lc_pending_add(pending))
            continue;
        describe(lane, pending->text, sizeof pending->text);
        if (lane->spec.rank != last_rank)
            lc_list_unmatched(lanes->comm, lane->spec.rank, pending);
        last_rank = lane->spec.rank;
    }
}
