/* Pairs the two ends of each lane, and gives the lane memory. All lanes between two ranks form a bundle. Each of the
 * two ranks allocates a block of shared memory for what it receives, and tells the other rank where it is in one
 * handshake. If either has no block, the backend carries the bundle's lanes. */
#include "base/hash.h"
#include "base/leak.h"
#include "base/pages.h"
#include "bootstrap/agree.h"
#include "core/kept.h"
#include "core/shared.h"
#include "lane/lanes_private.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_LANE ((size_t)1 << 46)

/* What the two ends of a bundle tell each other. */
typedef struct {
    uint64_t block; /* the offset of this end's block in shared memory, or 0 if it has none */
    uint64_t receives_hash, sends_hash;
    lc_tag_run_t tags;
} lane_terms_t;

typedef struct {
    lane_terms_t mine, theirs;
    lc_message_t send, receive;
} handshake_t;

static size_t padded(size_t bytes)
{
    return (bytes + LC_LINE_PAIR_BYTES - 1) / LC_LINE_PAIR_BYTES * LC_LINE_PAIR_BYTES;
}

/* Returns the alignment of a lane's slots. Long slots start on a page boundary, since copies are slower if their
 * destination starts a little way into a page. That includes the copies that the operating system makes for MPI. */
static size_t alignment_of(const lc_lane_spec_t *spec)
{
    if (spec->whole_pages)
        return lc_page_bytes();
    return spec->capacity >= LC_PAGE_BYTES ? LC_PAGE_BYTES : LC_LINE_PAIR_BYTES;
}

static size_t slot_bytes(const lc_lane_spec_t *spec)
{
    return spec->capacity + (-spec->capacity & (alignment_of(spec) - 1));
}

static int order(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_peers(const lc_lane_spec_t *a, const lc_lane_spec_t *b)
{
    return a->rank != b->rank ? order(a->rank, b->rank) : order(a->loopback, b->loopback);
}

static int compare_lanes(const void *left, const void *right)
{
    const lc_lane_spec_t *a = &(*(lc_lane_t *const *)left)->spec, *b = &(*(lc_lane_t *const *)right)->spec;
    if (compare_peers(a, b))
        return compare_peers(a, b);
    return a->is_send != b->is_send ? order(a->is_send, b->is_send) : order(a->id, b->id);
}

static lc_lanes_t *make_bundles(comm_t *comm, const char *label, const lc_lane_spec_t *specs, int count)
{
    lc_lanes_t *lanes = calloc(1, sizeof *lanes + (size_t)count * sizeof(lc_lane_t));
    if (!lanes)
        return NULL;
    lanes->comm = comm;
    lanes->serial = comm->lanes_made;
    lanes->watched = (lc_watched_t){.fail_orphans = lc_lanes_fail_orphans, .list_pending = lc_lanes_list_pending};
    lc_watchdog_add(comm, &lanes->watched);
    lanes->untold = calloc((size_t)count + 1, sizeof(lc_lane_t *));
    lanes->sorted = calloc((size_t)count + 1, sizeof(lc_lane_t *));
    lanes->bundles = calloc((size_t)count + 1, sizeof *lanes->bundles);
    if (!lanes->untold || !lanes->sorted || !lanes->bundles) {
        lc_lanes_destroy(lanes);
        return NULL;
    }
    lanes->count = count;
    for (int i = 0; i < count; i++) {
        lc_lane_t *lane = lanes->sorted[i] = &lanes->lanes[i];
        lane->spec = specs[i];
        lane->spec.loopback &= specs[i].rank == comm->rank;
        lc_append(lane->label, sizeof lane->label, "%.96s, %s", label ? label : "plan", specs[i].name);
    }
    qsort(lanes->sorted, (size_t)count, sizeof(lc_lane_t *), compare_lanes);
    for (int i = 0; i < count; i++) {
        if (!i || compare_peers(&lanes->sorted[i]->spec, &lanes->sorted[i - 1]->spec))
            lanes->bundles[lanes->bundle_count++].lanes = &lanes->sorted[i];
        lc_bundle_t *bundle = &lanes->bundles[lanes->bundle_count - 1];
        ++*(lanes->sorted[i]->spec.is_send ? &bundle->sends : &bundle->receives);
    }
    return lanes;
}

static void init_message(comm_t *comm, lc_lane_t *lane, uint32_t tag, unsigned flags)
{
    flags |= (lane->spec.is_send ? LC_SEND : LC_RECV) | (lane->spec.loopback ? LC_LOOPBACK : 0);
    lc_message_init(&lane->message, comm, flags, lane->spec.rank, LC_SPACE_LANE, tag, lane->label);
}

/* The layout of a bundle's block of shared memory. It starts with a counter for each lane, the receives first. Then
 * come two checksums for each receive, and then each receive's two descriptors and two slots. */
static size_t checksums_offset(const lc_bundle_t *bundle)
{
    return padded((size_t)(bundle->receives + bundle->sends) * sizeof(atomic_uint));
}

static size_t slots_offset(const lc_bundle_t *bundle, int receives)
{
    return checksums_offset(bundle) + padded(2 * (size_t)receives * sizeof(lc_checksum_t));
}

static int prepare_bundle(comm_t *comm, const char *call, lc_bundle_t *bundle, lane_terms_t *terms)
{
    size_t bytes = slots_offset(bundle, bundle->receives);
    for (int i = 0; i < bundle->receives + bundle->sends; i++) {
        const lc_lane_spec_t *spec = &bundle->lanes[i]->spec;
        if (spec->capacity > LARGEST_LANE || bytes > LARGEST_LANE)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s: %zu bytes are more than can be allocated",
                           bundle->lanes[i]->label, spec->capacity);
        uint64_t *hash = spec->is_send ? &terms->sends_hash : &terms->receives_hash;
        *hash = lc_hash_value(lc_hash_value(lc_hash_value(*hash, spec->id), spec->capacity), spec->descriptor_bytes);
        bytes += spec->is_send ? 0
                               : alignment_of(spec) - LC_LINE_PAIR_BYTES +
                                     2 * (padded(spec->descriptor_bytes) + slot_bytes(spec));
    }
    if (!lc_lane_tags_take(comm, (uint32_t)bundle->receives, &bundle->tags))
        return lc_out_of_memory(comm, call);
    terms->tags = bundle->tags;

    lc_lane_t *first = bundle->lanes[0];
    init_message(comm, first, 0, 0);
    comm_route_kind_t route = lc_message_route(&first->message, 0).kind;
    if (route == COMM_ROUTE_SELF) {
        bundle->mine = aligned_alloc(LC_LINE_PAIR_BYTES, bytes);
        bundle->is_private = true;
        if (!bundle->mine)
            return lc_out_of_memory(comm, call);
        memset(bundle->mine, 0, bytes); /* counters start at 0, and checksums cover a message's padding too */
    } else if (route == COMM_ROUTE_SHM) {
        bundle->mine = lc_shared_allocate(comm, bytes, first->spec.rank == comm->rank ? 1 : 2);
        terms->block = bundle->mine ? lc_shared_offset(comm, bundle->mine) : 0;
    }
    return COMM_OK;
}

static int shake_hands(lc_lanes_t *lanes, const char *call, handshake_t *handshakes)
{
    for (int i = 0; i < lanes->bundle_count; i++) {
        handshake_t *shake = &handshakes[i];
        int rank = lanes->bundles[i].lanes[0]->spec.rank;
        lc_message_init(&shake->receive, lanes->comm, LC_RECV, rank, LC_SPACE_SETUP, 0, call);
        lc_message_init(&shake->send, lanes->comm, LC_SEND, rank, LC_SPACE_SETUP, 0, call);
        lc_setup_start(&shake->receive, comm_contiguous(&shake->theirs, sizeof shake->theirs));
        lc_setup_start(&shake->send, comm_contiguous(&shake->mine, sizeof shake->mine));
    }
    int status = COMM_OK;
    for (int i = 0; i < lanes->bundle_count; i++) {
        if (status == COMM_OK)
            status = lc_setup_wait(&handshakes[i].send, call);
        if (status == COMM_OK)
            status = lc_setup_wait(&handshakes[i].receive, call);
        lc_message_destroy(&handshakes[i].send);
        lc_message_destroy(&handshakes[i].receive);
    }
    return status;
}

static void wire_direct(comm_t *comm, lc_bundle_t *bundle, bool is_send)
{
    int count = is_send ? bundle->sends : bundle->receives;
    char *inboxes = is_send ? bundle->theirs : bundle->mine;
    char *slot = inboxes + slots_offset(bundle, count);
    for (int i = 0; i < count; i++) {
        lc_lane_t *lane = bundle->lanes[is_send ? bundle->receives + i : i];
        lane->direct = true;
        lane->heard = (atomic_uint *)(void *)bundle->mine + (is_send ? bundle->receives + i : i);
        lane->told = (atomic_uint *)(void *)bundle->theirs + (is_send ? i : bundle->sends + i);
        lane->checksums = (lc_checksum_t *)(void *)(inboxes + checksums_offset(bundle)) + 2 * (size_t)i;
        for (int half = 0; half < 2; half++, slot += padded(lane->spec.descriptor_bytes))
            lane->descriptors[half] = slot;
        slot += -(uintptr_t)slot & (alignment_of(&lane->spec) - 1);
        for (int half = 0; half < 2; half++, slot += slot_bytes(&lane->spec))
            lane->slots[half] = slot;
        if (lane->spec.rank != comm->rank)
            lane->member = lc_shared_member(comm, lane->spec.rank);
        init_message(comm, lane, 0, 0);
    }
}

static int wire_backend(comm_t *comm, const char *call, lc_bundle_t *bundle, const handshake_t *shake)
{
    uint32_t receive_tag = lc_first_lane_tag(&shake->mine.tags, &shake->theirs.tags);
    uint32_t send_tag = lc_first_lane_tag(&shake->theirs.tags, &shake->mine.tags);
    for (int i = 0; i < bundle->receives + bundle->sends; i++) {
        lc_lane_t *lane = bundle->lanes[i];
        init_message(comm, lane, lane->spec.is_send ? send_tag++ : receive_tag++, LC_BACKEND_ONLY);
        size_t alignment = alignment_of(&lane->spec);
        lane->slots[0] = lane->slots[1] = lane->spec.device_memory && lane->message.path == LC_PATH_TAGGED
                                              ? lane->spec.device_memory
                                              : aligned_alloc(alignment, slot_bytes(&lane->spec) + alignment);
        if (!lane->slots[0])
            return lc_out_of_memory(comm, call);
        if (lane->spec.is_send && lane->slots[0] != lane->spec.device_memory)
            memset(lane->slots[0], 0, lane->spec.capacity); /* the padding between a message's boxes is sent too */
        if (lane->message.path == LC_PATH_TAGGED)
            COMM_TRY(lc_tagged_prepare(&lane->message, call));
    }
    return COMM_OK;
}

static void release_blocks(comm_t *comm, lc_bundle_t *bundle)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): there are no bundles to release without their array */
    if (bundle->theirs != bundle->mine)
        lc_release_or_keep(comm, bundle->theirs);
    if (bundle->is_private)
        lc_free_or_keep(comm, bundle->mine);
    else
        lc_release_or_keep(comm, bundle->mine);
    bundle->mine = bundle->theirs = NULL;
}

static int wire(comm_t *comm, const char *call, lc_bundle_t *bundle, const handshake_t *shake)
{
    if (shake->mine.sends_hash != shake->theirs.receives_hash || shake->mine.receives_hash != shake->theirs.sends_hash)
        return lc_fail(comm, COMM_ERR_MISMATCH, call, "%s: rank %d plans other messages or sizes than this rank does",
                       bundle->lanes[0]->label, bundle->lanes[0]->spec.rank);
    if (!bundle->mine || !bundle->theirs) {
        release_blocks(comm, bundle);
        return wire_backend(comm, call, bundle, shake);
    }
    lc_lane_tags_give(comm, &bundle->tags);
    wire_direct(comm, bundle, false);
    wire_direct(comm, bundle, true);
    return COMM_OK;
}

static int connect_ends(lc_lanes_t *lanes, const char *call, handshake_t *handshakes)
{
    COMM_TRY(shake_hands(lanes, call, handshakes));
    for (int i = 0; i < lanes->bundle_count; i++) {
        lc_bundle_t *bundle = &lanes->bundles[i];
        uint64_t block = handshakes[i].theirs.block;
        bundle->theirs = bundle->is_private ? bundle->mine : block ? lc_shared_at(lanes->comm, block) : NULL;
    }
    int status = COMM_OK;
    for (int i = 0; i < lanes->bundle_count && status == COMM_OK; i++)
        status = wire(lanes->comm, call, &lanes->bundles[i], &handshakes[i]);
    return lc_agree(lanes->comm, call, status);
}

int lc_lanes_create(comm_t *comm, const char *call, const char *label, const lc_lane_spec_t *specs, int count,
                    lc_lanes_t **lanes)
{
    *lanes = NULL;
    comm->lanes_made++;
    lc_lanes_t *made = make_bundles(comm, label, specs, count);
    handshake_t *handshakes = made ? calloc((size_t)made->bundle_count + 1, sizeof *handshakes) : NULL;
    if (!handshakes) {
        lc_lanes_destroy(made);
        return lc_agree(comm, call, lc_out_of_memory(comm, call));
    }
    int status = COMM_OK;
    for (int i = 0; i < made->bundle_count && status == COMM_OK; i++)
        status = prepare_bundle(comm, call, &made->bundles[i], &handshakes[i].mine);
    status = lc_agree(comm, call, status);
    if (status == COMM_OK)
        status = connect_ends(made, call, handshakes);
    else /* no peer has heard of these blocks, so this rank releases the peers' references for them */
        for (int i = 0; i < made->bundle_count; i++)
            if (made->bundles[i].lanes[0]->spec.rank != comm->rank)
                lc_shared_release(comm, made->bundles[i].mine);
    free(handshakes);
    if (status == COMM_OK)
        *lanes = made;
    else
        lc_lanes_destroy(made);
    return status;
}

/* Destroys one lane's message, and frees its buffer. If the message was under way and the backend couldn't withdraw it,
 * the backend may yet use the buffer, which is therefore leaked. For a message in an envelope or in checking mode there
 * is no telling whether it was withdrawn, so its buffer is leaked too. */
static void destroy_lane(comm_t *comm, lc_lane_t *lane)
{
    bool was_active = lane->message.active;
    uint64_t kept_before = comm->family->backend.transfers_kept;
    if (was_active)
        lc_lane_tags_note_abandoned(comm);
    lc_message_destroy(&lane->message);
    if (lane->direct || lane->slots[0] == lane->spec.device_memory)
        return;
    bool is_withdrawn = lane->message.path == LC_PATH_TAGGED && comm->family->backend.transfers_kept == kept_before;
    if (!was_active || is_withdrawn || lc_has_thread_ranks(comm))
        lc_free_or_keep(comm, lane->slots[0]);
    else
        lc_leak(lane->slots[0]);
}

void lc_lanes_destroy(lc_lanes_t *lanes)
{
    if (!lanes)
        return;
    for (int i = 0; i < lanes->count; i++)
        destroy_lane(lanes->comm, &lanes->lanes[i]);
    for (int i = 0; i < lanes->bundle_count; i++) {
        release_blocks(lanes->comm, &lanes->bundles[i]);
        lc_lane_tags_give(lanes->comm, &lanes->bundles[i].tags);
    }
    lc_list_remove(&lanes->watched.link);
    free(lanes->untold);
    free(lanes->sorted);
    free(lanes->bundles);
    free(lanes);
}
