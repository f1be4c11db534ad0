#include "halo/host/loans.h"

#include "bootstrap/agree.h"
#include "box/run.h"
#include "core/family.h"
#include "core/shared.h"
#include "core/wait.h"
#include "halo/host/allocation.h"
#include "halo/host/checksum.h"

#include <stdlib.h>
#include <zlib.h>

/* Finding the fastest way takes several timed copies, whose cost a plan that is used only a few times would never win
 * back. So COMM_WAY_ANY lends in this many exchanges before it begins to adapt. */
enum { EXCHANGES_BEFORE_ADAPTING = 8 };

typedef enum { NOT_YET, LENT, NOT_SHARED, COPY_CHOSEN } loan_decision_t;

/* Where one field's sites of a lent region lie. In a lane's descriptor, `offset` counts from the start of shared
 * memory, and the first field's `verdict` holds for all fields. In the array `offered` of struct lc_loans, `offset`
 * counts from the field's address. */
typedef struct {
    loan_decision_t verdict;
    ptrdiff_t offset;
    comm_view_t view;
} loan_t;

/* The acknowledgement that ends the loans of one message. */
typedef struct {
    int lane;        /* its index among the `ack_lanes`, or -1 if the message can lend nothing */
    int first_offer; /* if the message is a send: the index of its first offer in the program's `offers` */
    bool due;        /* the coming release must send this acknowledgement, or wait for it */
} ack_t;

/* How many bytes of a field's array lie below its address, as with negative strides, and how many from it upward. */
typedef struct {
    size_t below, above;
} reach_t;

struct lc_loans {
    const lc_halo_driver_t *driver;
    const lc_halo_plan_t *plan;
    /* `lanes` carry the plan's messages, and belong to the driver. `ack_lanes` carry the acknowledgements. */
    lc_lanes_t *lanes, *ack_lanes;
    bool shared;      /* all fields of this exchange are in shared memory */
    reach_t *reaches; /* for each field, how far its array reaches from its address */
    loan_t *offered;  /* for each offer and field, where the offered sites lie; see index_of */
    /* For each region, the index of the offer that this rank makes to itself, or -1 if it makes none. */
    int *own_offer;
    bool *lent;  /* for each section that is sent, whether it was lent in this exchange */
    ack_t *acks; /* for each message, the acknowledgement of its loans */
    uint64_t exchanges;
    bool any_due;
    int failed_ack; /* the first of the `ack_lanes` that failed in this release, or -1 */
    uint32_t source_crc, ghost_crc;
    bool ghosts_changed;
    char label[128];
};

/* Returns an index into an array of loan_t that has one element for each item and field. The items are offers in
 * `offered`, and a message's lendable sections in a lane's descriptor. */
static size_t index_of(const lc_halo_plan_t *plan, int item, int field)
{
    return (size_t)item * (size_t)plan->spec.field_count + (size_t)field;
}

void lc_loans_size_descriptors(lc_halo_plan_t *plan)
{
    for (int m = 0; m < plan->forward.message_count; m++) {
        const lc_halo_message_t *message = &plan->forward.messages[m];
        plan->lanes[message->lane].descriptor_bytes = index_of(plan, message->loan_count, 0) * sizeof(loan_t);
    }
}

static void describe_views(lc_loans_t *loans)
{
    const lc_halo_plan_t *plan = loans->plan;
    const lc_halo_spec_t *spec = &plan->spec;
    const lc_program_t *program = &plan->forward;
    for (int f = 0; f < spec->field_count; f++) {
        size_t below = lc_reach_below(&plan->views[f], &spec->fields[f]);
        loans->reaches[f] = (reach_t){below, plan->views[f].bytes - below};
    }
    for (int r = 0; r < program->region_count; r++)
        loans->own_offer[r] = -1;
    for (int o = program->offer_count - 1; o >= 0; o--) {
        const lc_lendable_t *offer = &program->offers[o];
        if (offer->section < 0)
            loans->own_offer[offer->region] = o;
        else
            loans->acks[program->sections[offer->section].message].first_offer = o;
        for (int f = 0; f < spec->field_count; f++) {
            loan_t *loan = &loans->offered[index_of(plan, o, f)];
            loan->view = plan->views[f];
            loan->offset = lc_narrow_view(&loan->view, offer->source, &offer->ghosts);
            loan->view.in_place = true;
        }
    }
}

static int open_ack_lanes(lc_loans_t *loans, lc_lane_spec_t *specs, const char *call)
{
    const lc_halo_plan_t *plan = loans->plan;
    int count = 0;
    for (int m = 0; m < plan->forward.message_count; m++) {
        const lc_halo_message_t *message = &plan->forward.messages[m];
        bool may_lend = message->loan_count && lc_lane_route(loans->lanes, message->lane).kind == COMM_ROUTE_SHM;
        loans->acks[m].lane = may_lend ? count : -1;
        if (!may_lend)
            continue;
        lc_lane_spec_t *spec = &specs[count++];
        *spec = plan->lanes[message->lane];
        spec->is_send = !message->is_send;
        spec->capacity = spec->descriptor_bytes = 0;
    }
    lc_append(loans->label, sizeof loans->label, "release of %s", plan->spec.label);
    return lc_lanes_create(plan->comm, call, loans->label, specs, count, &loans->ack_lanes);
}

int lc_loans_create(const lc_halo_driver_t *driver, lc_lanes_t *lanes, const char *call, lc_loans_t **made)
{
    const lc_halo_plan_t *plan = driver->plan;
    const lc_program_t *program = &plan->forward;
    lc_loans_t *loans = *made = malloc(sizeof *loans);
    if (!loans)
        return lc_agree(plan->comm, call, lc_out_of_memory(plan->comm, call));
    *loans = (lc_loans_t){.driver = driver,
                          .plan = plan,
                          .lanes = lanes,
                          .reaches = calloc((size_t)program->field_count, sizeof(reach_t)),
                          .offered = calloc(index_of(plan, program->offer_count, 1), sizeof(loan_t)),
                          .own_offer = calloc((size_t)program->region_count + 1, sizeof(int)),
                          .lent = calloc((size_t)program->section_count + 1, sizeof(bool)),
                          .acks = calloc((size_t)program->message_count + 1, sizeof(ack_t))};
    lc_lane_spec_t *specs = calloc((size_t)program->message_count + 1, sizeof *specs);
    bool allocated = loans->reaches && loans->offered && loans->own_offer && loans->lent && loans->acks && specs;
    int status = lc_agree(plan->comm, call, allocated ? COMM_OK : lc_out_of_memory(plan->comm, call));
    if (status == COMM_OK && allocated) {
        describe_views(loans);
        status = open_ack_lanes(loans, specs, call);
    }
    free(specs);
    return status;
}

void lc_loans_destroy(lc_loans_t *loans)
{
    if (!loans)
        return;
    lc_lanes_destroy(loans->ack_lanes);
    free(loans->reaches);
    free(loans->offered);
    free(loans->own_offer);
    free(loans->lent);
    free(loans->acks);
    free(loans);
}

const char *lc_loans_label(const lc_loans_t *loans)
{
    return loans->label;
}

bool lc_loans_borrows_own(const lc_loans_t *loans, int region)
{
    if (loans->own_offer[region] < 0)
        return false;
    comm_way_t way = lc_halo_way_of(loans->plan, loans->plan->forward.regions[region].faces);
    return way != COMM_WAY_STORE && way != COMM_WAY_STREAM;
}

int lc_loans_admit(lc_loans_t *loans, const char *call)
{
    const lc_halo_plan_t *plan = loans->plan;
    loans->exchanges++;
    loans->shared = true;
    for (int f = 0; f < plan->spec.field_count; f++) {
        const lc_allocation_t *allocation = lc_allocation_at(plan->comm, plan->buffers[f]);
        loans->shared &= allocation && allocation->shared;
        if (!allocation)
            continue;
        size_t at = (size_t)(plan->buffers[f] - allocation->memory);
        reach_t reach = loans->reaches[f];
        if (at < reach.below || reach.above > allocation->bytes - at)
            return lc_fail(plan->comm, COMM_ERR_ARGUMENT, call,
                           "field %d needs %zu bytes from byte %td of its memory, but comm_memory_allocate gave %zu", f,
                           reach.below + reach.above, (ptrdiff_t)at - (ptrdiff_t)reach.below, allocation->bytes);
    }
    return COMM_OK;
}

/* Returns whether a face is large enough to lend. A loan costs a second trip between the cores, for its
 * acknowledgement. Copying takes less time than that if the face fills only a little of the first-level cache. */
static bool is_large(const lc_loans_t *loans, size_t bytes)
{
    return bytes >= lc_caches_of(loans->plan->comm)->first / 8;
}

/* Returns whether this rank's core seems to share a cache with that of the message's receiver, in which case lending is
 * faster than any copy. The sign of a shared cache is that the lane's store policy found ordinary stores faster than
 * streaming ones. A message without a store policy counts as sharing a cache. */
static bool shares_a_cache(lc_loans_t *loans, const lc_halo_message_t *message)
{
    lc_store_policy_t *policy = lc_lane_store_policy(loans->lanes, message->lane, message->bytes);
    return !policy || (policy->pinned != COMM_WAY_STORE && policy->pinned != COMM_WAY_STREAM && loans->shared &&
                       lc_store_policy_allows_lending(policy));
}

static bool prefers_lending(const lc_loans_t *loans, const lc_section_t *section, bool near)
{
    comm_way_t way = lc_halo_way_of(loans->plan, section->region);
    if (way != COMM_WAY_ANY && way != COMM_WAY_ADAPT)
        return way == COMM_WAY_LEND;
    return (near || (way == COMM_WAY_ANY && loans->exchanges <= EXCHANGES_BEFORE_ADAPTING)) &&
           is_large(loans, section->bytes);
}

/* Writes a section's descriptor, which tells the receiver whether the section is lent and where its sites lie. Only
 * values that have changed are written. Usually none has, and the descriptor then stays in the receiver's cache. */
static void write_descriptor(const lc_halo_plan_t *plan, loan_t *descriptor, const loan_t *offered,
                             loan_decision_t verdict)
{
    if (descriptor->verdict != verdict)
        descriptor->verdict = verdict;
    for (int f = 0; verdict == LENT && f < plan->spec.field_count; f++) {
        ptrdiff_t offset = (ptrdiff_t)lc_shared_offset(plan->comm, plan->buffers[f]) + offered[f].offset;
        if (descriptor[f].offset == 0)
            descriptor[f].view = offered[f].view;
        if (descriptor[f].offset != offset)
            descriptor[f].offset = offset;
    }
}

size_t lc_loans_lend(lc_loans_t *loans, const lc_halo_message_t *message)
{
    const lc_halo_plan_t *plan = loans->plan;
    const lc_program_t *program = &plan->forward;
    ack_t *ack = &loans->acks[message - program->messages];
    size_t copied = message->bytes;
    if (ack->lane < 0 || plan->spec.defers_ghosts)
        return copied;
    loan_t *descriptors = lc_lane_descriptor(loans->lanes, message->lane);
    bool near = is_large(loans, message->bytes) && shares_a_cache(loans, message);
    for (int i = 0, o = ack->first_offer; i < message->loan_count; i++, o++) {
        int s = program->offers[o].section;
        const lc_section_t *section = &program->sections[s];
        if (!lc_is_selected(program, section->region))
            continue;
        loan_decision_t verdict = !prefers_lending(loans, section, near) ? COPY_CHOSEN
                                  : loans->shared                        ? LENT
                                                                         : NOT_SHARED;
        write_descriptor(plan, &descriptors[index_of(plan, i, 0)], &loans->offered[index_of(plan, o, 0)], verdict);
        loans->lent[s] = verdict == LENT;
        copied -= verdict == LENT ? section->bytes : 0;
    }
    ack->due = copied < message->bytes;
    return copied;
}

bool lc_loans_lent(const lc_loans_t *loans, int section)
{
    return loans->lent[section];
}

/* Returns the descriptor that the sender wrote for a section that has arrived, or NULL if the section can't be lent. */
static const loan_t *descriptor_of(const lc_loans_t *loans, int s)
{
    const lc_program_t *program = &loans->plan->forward;
    const lc_section_t *section = s < 0 ? NULL : &program->sections[s];
    if (!section || section->loan < 0 || loans->acks[section->message].lane < 0)
        return NULL;
    const loan_t *descriptors = lc_lane_descriptor(loans->lanes, program->messages[section->message].lane);
    return &descriptors[index_of(loans->plan, section->loan, 0)];
}

void lc_loans_view(const lc_loans_t *loans, int field, int region, comm_view_t *view)
{
    const lc_halo_plan_t *plan = loans->plan;
    const loan_t *descriptor = descriptor_of(loans, plan->forward.regions[region].first_arrival);
    if (!descriptor && lc_loans_borrows_own(loans, region)) {
        const loan_t *loan = &loans->offered[index_of(plan, loans->own_offer[region], field)];
        *view = loan->view;
        view->base = plan->buffers[field] + loan->offset;
    } else if (descriptor && descriptor->verdict == LENT) {
        *view = descriptor[field].view;
        view->base = lc_shared_at(plan->comm, (uint64_t)descriptor[field].offset);
    } else {
        *view = plan->views[lc_ghost_buffer(&plan->forward, region, field)];
        view->base = plan->buffers[lc_ghost_buffer(&plan->forward, region, field)];
    }
}

const char *lc_loans_reason(const lc_loans_t *loans, int region)
{
    static const char chosen[] = "the face is small, or the plan's way has it copied";
    const lc_region_t *self = &loans->plan->forward.regions[region];
    if (self->unlendable)
        return self->unlendable;
    if (loans->plan->spec.defers_ghosts)
        return "COMM_VERIFY and COMM_SHUFFLE copy all ghosts, to check how they are used";
    if (loans->own_offer[region] >= 0)
        return lc_loans_borrows_own(loans, region) ? "" : chosen;
    bool is_due = lc_region_is_due(loans->driver, region, COMM_ALL_FACES);
    const loan_t *descriptor = is_due ? NULL : descriptor_of(loans, self->first_arrival);
    if (descriptor && descriptor->verdict == NOT_SHARED)
        return "the owner's field isn't from comm_memory_allocate, or that found no room in shared memory";
    return descriptor && descriptor->verdict == COPY_CHOSEN ? chosen : "";
}

static uint32_t ghost_crc(const lc_loans_t *loans)
{
    const lc_program_t *program = &loans->plan->forward;
    uLong crc = 0;
    for (int r = 0; r < program->region_count; r++)
        for (int f = 0; f < program->field_count && program->regions[r].receives; f++)
            crc = crc32_z(crc, (const Bytef *)loans->plan->buffers[lc_ghost_buffer(program, r, f)],
                          loans->plan->views[lc_ghost_buffer(program, r, f)].bytes);
    return (uint32_t)crc;
}

void lc_loans_take_checksums(lc_loans_t *loans)
{
    loans->source_crc = lc_halo_source_crc(loans->driver);
    loans->ghost_crc = ghost_crc(loans);
}

/* Fills released ghosts with NaN, so that a program that still reads them gets a visibly wrong result. */
static void poison_ghosts(lc_loans_t *loans)
{
    const lc_program_t *program = &loans->plan->forward;
    loans->ghosts_changed = lc_verifying(loans->plan->comm) && ghost_crc(loans) != loans->ghost_crc;
    for (const lc_region_t *region = program->regions; region < program->regions + program->region_count; region++)
        if (region->finish.count)
            lc_poison_jobs(&program->list.jobs[region->finish.first], region->finish.count, loans->plan->buffers);
}

/* Returns whether the release must send or await an acknowledgement for this message. Under COMM_VERIFY or COMM_SHUFFLE
 * nothing is lent, but whatever could have been lent is still acknowledged. Otherwise a user's program that hangs,
 * because its ranks release in different orders, would stop hanging as soon as it was checked. */
static bool needs_ack(const lc_loans_t *loans, const lc_halo_message_t *message)
{
    const lc_program_t *program = &loans->plan->forward;
    bool defers_ghosts = loans->plan->spec.defers_ghosts;
    if (message->is_send && !defers_ghosts)
        return loans->acks[message - program->messages].due;
    const loan_t *descriptors = lc_lane_descriptor(loans->lanes, message->lane);
    const lc_section_t *section = &program->sections[message->sections.first];
    for (const lc_section_t *end = section + message->sections.count; section < end; section++)
        if (section->loan >= 0 && lc_is_selected(program, section->region) &&
            (defers_ghosts || descriptors[index_of(loans->plan, section->loan, 0)].verdict == LENT))
            return true;
    return false;
}

void lc_loans_start_release(lc_loans_t *loans)
{
    const lc_program_t *program = &loans->plan->forward;
    if (loans->plan->spec.defers_ghosts)
        poison_ghosts(loans);
    loans->any_due = false;
    loans->failed_ack = -1;
    for (int m = program->message_count - 1; m >= 0; m--) {
        ack_t *ack = &loans->acks[m];
        if (ack->lane < 0 || !needs_ack(loans, &program->messages[m]))
            continue;
        ack->due = loans->any_due = true;
        (program->messages[m].is_send ? lc_lane_receive : lc_lane_send)(loans->ack_lanes, ack->lane, 0);
    }
    if (loans->any_due)
        lc_lanes_flush(loans->ack_lanes);
}

int lc_loans_finish_release(lc_loans_t *loans, bool *ended, const char *call)
{
    const lc_halo_plan_t *plan = loans->plan;
    lc_waiter_t waiter = lc_waiter(plan->comm, call);
    for (ack_t *ack = loans->acks; loans->any_due && ack < loans->acks + plan->forward.message_count; ack++) {
        while (ack->due && !lc_lane_done(loans->ack_lanes, ack->lane))
            COMM_TRY(lc_wait_step(&waiter));
        if (ack->due && loans->failed_ack < 0 && lc_lane_result(loans->ack_lanes, ack->lane, call) != COMM_OK)
            loans->failed_ack = ack->lane;
        ack->due = false;
    }
    *ended = true;
    if (loans->failed_ack >= 0)
        return lc_lane_result(loans->ack_lanes, loans->failed_ack, call);
    if (!plan->spec.defers_ghosts || !lc_verifying(plan->comm))
        return COMM_OK;
    COMM_TRY(lc_halo_check_sources(loans->driver, loans->source_crc, "release", call));
    if (loans->ghosts_changed)
        return lc_fail(plan->comm, COMM_ERR_CORRUPT, call,
                       "%s: a ghost was written, but ghosts in place may be their owner's sites", plan->spec.label);
    return COMM_OK;
}

bool lc_loans_are_out(lc_loans_t *loans, bool is_releasing)
{
    const lc_program_t *program = &loans->plan->forward;
    for (int m = program->receive_count; m < program->message_count && !loans->plan->spec.defers_ghosts; m++)
        if (loans->acks[m].due && !(is_releasing && lc_lane_done(loans->ack_lanes, loans->acks[m].lane)))
            return true;
    return false;
}
