#include "halo/loans.h"

#include "bootstrap/agree.h"
#include "box/run.h"
#include "core/family.h"
#include "core/shared.h"
#include "halo/faults.h"
#include "halo/field_memory.h"
#include "halo/ways.h"

#include <stdlib.h>
#include <zlib.h>

typedef enum { NOT_YET, LENT, NOT_SHARED, COPY_CHOSEN } verdict_t;

/* One field of one offer. In a note, `offset` is in shared memory; else it is from the field's address. */
typedef struct {
    verdict_t verdict;
    ptrdiff_t offset;
    comm_view_t view;
} loan_t;

typedef struct {
    int lane;        /* among the receipts, or -1 */
    int first_offer; /* of a send */
    bool due;
} receipt_t;

/* Of a field's array, from its address. */
typedef struct {
    size_t below, above;
} reach_t;

struct lc_loans {
    reach_t *reaches;    /* by field */
    bool shared;         /* all the fields of this exchange */
    loan_t *offered;     /* by offer and field */
    comm_view_t *copies; /* by region and field, with no base */
    int *own_offer;      /* by region: the offer that this rank makes to itself, or -1 */
    receipt_t *receipts; /* by message */
    lc_lanes_t *lanes;
    uint32_t ghost_crc;
    bool ghosts_changed;
    lc_watch_t watch;
    char label[128];
};

size_t lc_loans_note_bytes(const comm_halo_t *halo, const lc_halo_message_t *message)
{
    return (size_t)message->loan_count * (size_t)halo->spec.field_count * sizeof(loan_t);
}

static size_t place_of(const comm_halo_t *halo, int item, int field)
{
    return (size_t)item * (size_t)halo->spec.field_count + (size_t)field;
}

static void describe_views(const comm_halo_t *halo, struct lc_loans *loans)
{
    const lc_halo_spec_t *spec = &halo->spec;
    const lc_program_t *program = &halo->forward;
    lc_box_t own = lc_array_box(spec);
    for (int f = 0; f < spec->field_count; f++) {
        comm_view_t view = lc_field_view(&spec->fields[f], &own, spec->geometry.ndim);
        size_t below = lc_reach_below(&view, &spec->fields[f]);
        loans->reaches[f] = (reach_t){below, view.bytes - below};
    }
    for (int r = 0; r < program->region_count; r++) {
        lc_box_t box = lc_region_box(&spec->geometry, program->regions[r].faces);
        for (int f = 0; f < spec->field_count; f++)
            loans->copies[place_of(halo, r, f)] =
                lc_dense_view(&spec->fields[f], spec->parity, &box, spec->geometry.ndim);
        loans->own_offer[r] = -1;
    }
    for (int o = program->offer_count - 1; o >= 0; o--) {
        const lc_offer_t *offer = &program->offers[o];
        if (offer->parcel < 0)
            loans->own_offer[offer->region] = o;
        else
            loans->receipts[program->parcels[offer->parcel].message].first_offer = o;
        for (int f = 0; f < spec->field_count; f++) {
            loan_t *loan = &loans->offered[place_of(halo, o, f)];
            loan->view = lc_field_view(&spec->fields[f], &own, spec->geometry.ndim);
            loan->offset = lc_narrow_view(&loan->view, offer->source, &offer->ghosts);
            loan->view.in_place = true;
        }
    }
}

static int list_receipts(const comm_halo_t *halo, receipt_t *receipts, lc_lane_spec_t *specs)
{
    int count = 0;
    for (int m = 0; m < halo->forward.message_count; m++) {
        const lc_halo_message_t *message = &halo->forward.messages[m];
        receipts[m].lane = message->loan_count && message->route == COMM_ROUTE_SHM ? count++ : -1;
        if (receipts[m].lane < 0)
            continue;
        lc_lane_spec_t *spec = &specs[receipts[m].lane];
        *spec = halo->lane_specs[message->lane];
        spec->is_send = !message->is_send;
        spec->capacity = spec->descriptor_bytes = 0;
    }
    return count;
}

int lc_loans_create(comm_halo_t *halo, const char *call)
{
    const lc_program_t *program = &halo->forward;
    struct lc_loans *loans = halo->loans = calloc(1, sizeof *loans);
    if (!loans)
        return lc_agree(halo->comm, call, lc_out_of_memory(halo->comm, call));
    loans->reaches = calloc((size_t)program->field_count, sizeof *loans->reaches);
    loans->offered = calloc(place_of(halo, program->offer_count, 1), sizeof *loans->offered);
    loans->copies = calloc(place_of(halo, program->region_count, 1), sizeof *loans->copies);
    loans->own_offer = calloc((size_t)program->region_count + 1, sizeof *loans->own_offer);
    loans->receipts = calloc((size_t)program->message_count + 1, sizeof *loans->receipts);
    lc_lane_spec_t *specs = calloc((size_t)program->message_count + 1, sizeof *specs);
    bool allocated = loans->reaches && loans->offered && loans->copies && loans->own_offer && loans->receipts && specs;
    int status = lc_agree(halo->comm, call, allocated ? COMM_OK : lc_out_of_memory(halo->comm, call));
    if (status == COMM_OK && allocated) {
        describe_views(halo, loans);
        lc_append(loans->label, sizeof loans->label, "release of %s", halo->label);
        status = lc_lanes_create(halo->comm, call, loans->label, specs, list_receipts(halo, loans->receipts, specs),
                                 &loans->lanes);
    }
    free(specs);
    return status;
}

void lc_loans_destroy(struct lc_loans *loans)
{
    if (!loans)
        return;
    lc_lanes_destroy(loans->lanes);
    free(loans->reaches);
    free(loans->offered);
    free(loans->copies);
    free(loans->own_offer);
    free(loans->receipts);
    free(loans);
}

void lc_loans_follow_ways(comm_halo_t *halo)
{
    for (int r = 0; r < halo->forward.region_count; r++) {
        lc_region_t *region = &halo->forward.regions[r];
        comm_way_t way = lc_halo_way_of(halo, region->faces);
        region->borrows_own = halo->loans->own_offer[r] >= 0 && way != COMM_WAY_STORE && way != COMM_WAY_STREAM;
    }
}

int lc_loans_admit(comm_halo_t *halo, void *const *fields, const char *call)
{
    halo->loans->shared = true;
    for (int f = 0; f < halo->spec.field_count; f++) {
        const lc_allocation_t *allocation = lc_allocation_at(halo->comm, fields[f]);
        halo->loans->shared &= allocation && allocation->shared;
        if (!allocation)
            continue;
        size_t at = (size_t)((char *)fields[f] - allocation->memory);
        reach_t reach = halo->loans->reaches[f];
        if (at < reach.below || reach.above > allocation->bytes - at)
            return lc_fail(halo->comm, COMM_ERR_ARGUMENT, call,
                           "field %d needs %zu bytes from byte %td of its memory, but comm_memory_allocate gave %zu", f,
                           reach.below + reach.above, (ptrdiff_t)at - (ptrdiff_t)reach.below, allocation->bytes);
    }
    return COMM_OK;
}

/* A loan costs a second trip between the cores, for the release. A face that fills little of the first cache is copied
 * in less time. */
static bool is_large(const comm_halo_t *halo, size_t bytes)
{
    return bytes >= lc_caches_of(halo->comm)->first / 8;
}

/* Lending beats ordinary stores, so a link that adapts lends instead of using them. */
static bool is_near(comm_halo_t *halo, const lc_halo_message_t *message)
{
    lc_store_policy_t *policy = lc_lane_store_policy(halo->lanes, message->lane, message->bytes);
    return !policy ||
           (policy->pinned == COMM_WAY_ADAPT && halo->loans->shared && lc_store_policy_allows_lending(policy));
}

static bool prefers_lending(const comm_halo_t *halo, const lc_parcel_t *parcel, bool near)
{
    comm_way_t way = lc_halo_way_of(halo, parcel->region);
    return way == COMM_WAY_LEND ||
           (is_large(halo, parcel->bytes) && (way == COMM_WAY_ANY || (way == COMM_WAY_ADAPT && near)));
}

/* Writes only what has changed, which is usually nothing. */
static void write_note(const comm_halo_t *halo, loan_t *note, const loan_t *offered, verdict_t verdict)
{
    if (note->verdict != verdict)
        note->verdict = verdict;
    for (int f = 0; verdict == LENT && f < halo->spec.field_count; f++) {
        ptrdiff_t offset = (ptrdiff_t)lc_shared_offset(halo->comm, halo->buffers[f]) + offered[f].offset;
        if (note[f].offset == 0)
            note[f].view = offered[f].view;
        if (note[f].offset != offset)
            note[f].offset = offset;
    }
}

size_t lc_loans_lend(comm_halo_t *halo, const lc_halo_message_t *message)
{
    lc_program_t *program = &halo->forward;
    const receipt_t *receipt = &halo->loans->receipts[message - program->messages];
    size_t copied = message->bytes;
    if (receipt->lane < 0 || halo->spec.late_ghosts)
        return copied;
    loan_t *notes = lc_lane_descriptor(halo->lanes, message->lane);
    bool near = is_large(halo, message->bytes) && is_near(halo, message);
    for (int i = 0, o = receipt->first_offer; i < message->loan_count; i++, o++) {
        lc_parcel_t *parcel = &program->parcels[program->offers[o].parcel];
        if (!lc_is_selected(program, parcel->region))
            continue;
        verdict_t verdict = !prefers_lending(halo, parcel, near) ? COPY_CHOSEN
                            : halo->loans->shared                ? LENT
                                                                 : NOT_SHARED;
        write_note(halo, &notes[place_of(halo, i, 0)], &halo->loans->offered[place_of(halo, o, 0)], verdict);
        parcel->lent = verdict == LENT;
        copied -= parcel->lent ? parcel->bytes : 0;
    }
    return copied;
}

/* What the sender noted for a parcel that has arrived, or NULL if it can't have lent it. */
static const loan_t *note_for(const comm_halo_t *halo, int p)
{
    const lc_parcel_t *parcel = p < 0 ? NULL : &halo->forward.parcels[p];
    if (!parcel || parcel->loan < 0 || halo->loans->receipts[parcel->message].lane < 0)
        return NULL;
    const loan_t *notes = lc_lane_descriptor(halo->lanes, halo->forward.messages[parcel->message].lane);
    return &notes[place_of(halo, parcel->loan, 0)];
}

static __attribute__((cold)) int refuse_view(const comm_halo_t *halo, const lc_region_t *region, const char *call)
{
    char name[LC_REGION_NAME_BYTES];
    return lc_fail(halo->comm, COMM_ERR_STATE, call, "the %s is in place, and its ghosts at %s %s", halo->label,
                   lc_region_name(region->faces, name),
                   !lc_is_selected(&halo->forward, region->faces) ? "aren't selected"
                                                                  : "exist only between their wait and the release");
}

int lc_loans_view(const comm_halo_t *halo, int field, int region, comm_view_t *view, const char *call)
{
    const lc_program_t *program = &halo->forward;
    const lc_region_t *self = &program->regions[region];
    if (halo->hold != LC_HOLDING || self->pending || !lc_is_selected(program, self->faces))
        return refuse_view(halo, self, call);
    const loan_t *note = note_for(halo, self->first_arrival);
    if (self->borrows_own) {
        const loan_t *loan = &halo->loans->offered[place_of(halo, halo->loans->own_offer[region], field)];
        *view = loan->view;
        view->base = halo->buffers[field] + loan->offset;
    } else if (note && note->verdict == LENT) {
        *view = note[field].view;
        view->base = lc_shared_at(halo->comm, (uint64_t)note[field].offset);
    } else {
        *view = halo->loans->copies[place_of(halo, region, field)];
        view->base = halo->buffers[lc_ghost_buffer(program, region, field)];
    }
    return COMM_OK;
}

const char *lc_loans_reason(const comm_halo_t *halo, int region)
{
    static const char chosen[] = "the face is small, or the plan's way has it copied";
    const lc_region_t *self = &halo->forward.regions[region];
    if (self->unlendable)
        return self->unlendable;
    if (halo->spec.late_ghosts)
        return "COMM_VERIFY and COMM_SHUFFLE copy all ghosts, to check how they are used";
    if (halo->loans->own_offer[region] >= 0)
        return self->borrows_own ? "" : chosen;
    const loan_t *note = self->pending ? NULL : note_for(halo, self->first_arrival);
    if (note && note->verdict == NOT_SHARED)
        return "the owner's field isn't from comm_memory_allocate, or that found no room in shared memory";
    return note && note->verdict == COPY_CHOSEN ? chosen : "";
}

static uint32_t ghost_crc(const comm_halo_t *halo)
{
    const lc_program_t *program = &halo->forward;
    uLong crc = 0;
    for (int r = 0; r < program->region_count; r++)
        for (int f = 0; f < program->field_count && program->regions[r].receives; f++)
            crc = crc32_z(crc, (const Bytef *)halo->buffers[lc_ghost_buffer(program, r, f)],
                          halo->loans->copies[place_of(halo, r, f)].bytes);
    return (uint32_t)crc;
}

void lc_loans_seal(comm_halo_t *halo)
{
    halo->loans->ghost_crc = ghost_crc(halo);
}

/* So that a kernel that still reads them shows it. */
static void spoil_ghosts(comm_halo_t *halo)
{
    const lc_program_t *program = &halo->forward;
    halo->loans->ghosts_changed = lc_verifying(halo->comm) && ghost_crc(halo) != halo->loans->ghost_crc;
    for (const lc_region_t *region = program->regions; region < program->regions + program->region_count; region++)
        if (region->finish.count)
            lc_poison_jobs(&program->list.jobs[region->finish.first], region->finish.count, halo->buffers);
}

/* Checking mode lends nothing but waits as if it did, so that releases out of order hang there too. */
static bool needs_receipt(const comm_halo_t *halo, const lc_halo_message_t *message)
{
    const lc_program_t *program = &halo->forward;
    for (int p = message->parcels.first; p < message->parcels.first + message->parcels.count; p++) {
        const lc_parcel_t *parcel = &program->parcels[p];
        if (parcel->loan < 0 || !lc_is_selected(program, parcel->region))
            continue;
        if (halo->spec.late_ghosts || (message->is_send ? parcel->lent : note_for(halo, p)->verdict == LENT))
            return true;
    }
    return false;
}

static int start_release(comm_halo_t *halo)
{
    struct lc_loans *loans = halo->loans;
    halo->hold = LC_RELEASING;
    if (halo->spec.late_ghosts)
        spoil_ghosts(halo);
    bool any = false;
    for (int m = halo->forward.message_count - 1; m >= 0; m--) {
        const lc_halo_message_t *message = &halo->forward.messages[m];
        receipt_t *receipt = &loans->receipts[m];
        receipt->due = receipt->lane >= 0 && needs_receipt(halo, message);
        if (receipt->due && message->is_send)
            lc_lane_receive(loans->lanes, receipt->lane, 0);
        else if (receipt->due)
            lc_lane_send(loans->lanes, receipt->lane, 0);
        any |= receipt->due;
    }
    if (any)
        lc_lanes_flush(loans->lanes);
    return COMM_OK;
}

static int check_use(comm_halo_t *halo, const char *call)
{
    COMM_TRY(lc_halo_check_sources(halo, &halo->forward, "release", call));
    if (halo->loans->ghosts_changed)
        return lc_fail(halo->comm, COMM_ERR_CORRUPT, call,
                       "%s: a ghost was written, but ghosts in place may be their owner's sites", halo->label);
    return COMM_OK;
}

static int finish_release(comm_halo_t *halo, const char *call)
{
    struct lc_loans *loans = halo->loans;
    lc_waiter_t waiter = lc_waiter(halo->comm, call);
    int failed = -1;
    for (int m = 0; m < halo->forward.message_count; m++) {
        const receipt_t *receipt = &loans->receipts[m];
        while (receipt->due && !lc_lane_done(loans->lanes, receipt->lane))
            COMM_TRY(lc_wait_step(&waiter));
        if (receipt->due && failed < 0 && lc_lane_result(loans->lanes, receipt->lane, call) != COMM_OK)
            failed = receipt->lane;
    }
    halo->hold = LC_NOTHING_HELD;
    if (failed >= 0)
        return lc_lane_result(loans->lanes, failed, call);
    return lc_verifying(halo->comm) ? check_use(halo, call) : COMM_OK;
}

#define OBSERVE(halo, verb, call)                                                                                      \
    LC_OBSERVE((halo)->comm, &(halo)->loans->watch, (halo)->loans->label, verb, call, (halo)->hold)

static inline int give_back(comm_halo_t *halo, const char *call)
{
    LC_REQUIRE(NULL, call, halo);
    if (halo->hold != LC_HOLDING)
        return COMM_OK;
    return halo->running ? lc_halo_require_idle(halo, call) : OBSERVE(halo, LC_START, start_release(halo));
}

int comm_halo_start_release(comm_halo_t *halo)
{
    return give_back(halo, __func__);
}

int comm_halo_release(comm_halo_t *halo)
{
    COMM_TRY(give_back(halo, __func__));
    return halo->hold ? OBSERVE(halo, LC_WAIT, finish_release(halo, __func__)) : COMM_OK;
}
