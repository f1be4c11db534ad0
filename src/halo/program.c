#include "halo/hops.h"

#include <stdlib.h>

typedef struct {
    const lc_halo_spec_t *spec;
    lc_program_t *program;
    lc_legs_t legs;
    bool reverse;
} builder_t;

lc_box_t lc_array_box(const lc_halo_spec_t *spec)
{
    return spec->ghosts == COMM_GHOSTS_BORDER ? lc_padded_box(&spec->geometry) : lc_region_box(&spec->geometry, 0);
}

static int list_regions(const lc_geometry_t *geometry, lc_program_t *program)
{
    int capacity = 0;
    for (unsigned faces = 1; faces < 1U << 2 * geometry->ndim; faces++) {
        if (!lc_region_exists(geometry, faces))
            continue;
        lc_region_t *regions = lc_make_room(program->regions, sizeof *regions, program->region_count, &capacity);
        if (!regions)
            return COMM_ERR_MEMORY;
        program->regions = regions;
        regions[program->region_count++] =
            (lc_region_t){.faces = faces, .ghosts.parcel = -1, .send_buffers.parcel = -1, .first_arrival = -1};
    }
    return COMM_OK;
}

static comm_view_t wire_view(const lc_halo_spec_t *spec, const lc_leg_t *leg, int field)
{
    return lc_wire_view(&spec->fields[field], spec->parity, &leg->piece.ghosts, spec->geometry.ndim);
}

static void open_message(lc_program_t *program, const lc_leg_t *leg)
{
    lc_halo_message_t *message = &program->messages[program->message_count++];
    *message = (lc_halo_message_t){.is_send = leg->kind == LC_LEG_SEND,
                                   .loopback = leg->loopback,
                                   .stage = leg->stage,
                                   .id = leg->id,
                                   .parcels.first = program->parcel_count};
    memcpy(message->peer, leg->peer, sizeof message->peer);
    program->receive_count += !message->is_send;
}

/* Groups the legs into parcels and messages. */
static int lay_out_messages(builder_t *builder)
{
    lc_program_t *program = builder->program;
    program->messages = calloc((size_t)builder->legs.count + 1, sizeof *program->messages);
    program->parcels = calloc((size_t)builder->legs.count + 1, sizeof *program->parcels);
    if (!program->messages || !program->parcels)
        return COMM_ERR_MEMORY;
    double total = 0;
    for (int i = 0; i < builder->legs.count && builder->legs.legs[i].kind != LC_LEG_LOCAL; i++) {
        lc_leg_t *leg = &builder->legs.legs[i];
        bool new_message = i == 0 || lc_compare_messages(leg - 1, leg) != 0;
        if (new_message)
            open_message(program, leg);
        if (new_message || leg[-1].region != leg->region) {
            program->parcels[program->parcel_count++] =
                (lc_parcel_t){.region = leg->piece.region, .message = program->message_count - 1, .loan = -1};
            program->messages[program->message_count - 1].parcels.count++;
        }
        for (int f = 0; f < builder->spec->field_count; f++) {
            size_t bytes = wire_view(builder->spec, leg, f).bytes;
            if ((total += (double)bytes) >= LC_MAX_ARRAY_BYTES)
                return COMM_ERR_MEMORY;
            leg->bytes = lc_align_line(leg->bytes) + bytes;
        }
        leg->parcel = program->parcel_count - 1;
        leg->offset = lc_align_line(program->parcels[leg->parcel].bytes);
        program->parcels[leg->parcel].bytes = leg->offset + leg->bytes;
    }
    return COMM_OK;
}

static void include_source(const lc_geometry_t *geometry, lc_region_t *region, const lc_piece_t *piece)
{
    lc_box_t *box = &region->sent;
    for (int d = 0; d < geometry->ndim; d++) {
        int low = piece->source[d], high = low + piece->ghosts.extent[d];
        if (region->sends && box->origin[d] + box->extent[d] > high)
            high = box->origin[d] + box->extent[d];
        if (region->sends && box->origin[d] < low)
            low = box->origin[d];
        box->origin[d] = low;
        box->extent[d] = high - low;
    }
    box->parity = lc_parity_at(geometry, box->origin);
    region->sends = true;
}

/* Ghosts and send buffers that are one piece, in the form in which it travels, are that part of the message itself. */
static void find_lodgings(builder_t *builder)
{
    const lc_halo_spec_t *spec = builder->spec;
    bool exact = true;
    for (int f = 0; f < spec->field_count; f++)
        exact = exact && spec->fields[f].wire == COMM_WIRE_EXACT;
    for (int i = 0; i < builder->legs.count; i++) {
        const lc_leg_t *leg = &builder->legs.legs[i];
        lc_region_t *region = &builder->program->regions[leg->region];
        lc_lodging_t here = {leg->parcel, leg->offset};
        if (leg->terminal && leg->kind != LC_LEG_RECEIVE) {
            bool may_move = !spec->device || spec->ghosts == COMM_GHOSTS_ALTERNATING; /* else graphs may hold them */
            region->send_buffers =
                exact && spec->send_buffers && may_move && !region->sends ? here : (lc_lodging_t){-1, 0};
            include_source(&spec->geometry, region, &leg->piece);
        }
        if (leg->terminal && leg->kind != LC_LEG_SEND) {
            lc_box_t whole = lc_region_box(&spec->geometry, region->faces);
            region->receives = true;
            if (exact && spec->ghosts == COMM_GHOSTS_ALTERNATING && leg->kind == LC_LEG_RECEIVE &&
                memcmp(whole.extent, leg->piece.ghosts.extent, sizeof whole.extent) == 0)
                region->ghosts = here;
        }
    }
}

/* Both ends of a leg come to the same answer. */
static const char *obstacle_to_lending(const lc_halo_spec_t *spec, const lc_leg_t *leg, bool alone)
{
    const lc_piece_t *piece = &leg->piece;
    for (int f = 0; f < spec->field_count; f++) {
        if (spec->fields[f].wire != COMM_WIRE_EXACT)
            return "a field has a wire format";
        if (!spec->fields[f].ignores_phases && (piece->phase[0] != 1 || piece->phase[1] != 0))
            return "the boundary has a phase";
    }
    lc_geometry_t theirs = spec->geometry;
    memcpy(theirs.coords, piece->receiver, sizeof theirs.coords);
    lc_box_t whole = lc_region_box(&theirs, piece->region);
    if (memcmp(whole.extent, piece->ghosts.extent, sizeof whole.extent) != 0)
        return "these ghosts aren't one box of one rank's sites";
    return leg->one_hop && alone ? NULL : "the schedule is staged, and passes sites on";
}

static int find_loans(builder_t *builder)
{
    lc_program_t *program = builder->program;
    const lc_leg_t *legs = builder->legs.legs;
    int count = builder->legs.count;
    program->offers = calloc((size_t)count + 1, sizeof *program->offers);
    if (!program->offers)
        return COMM_ERR_MEMORY;
    for (int i = 0; i < count; i++) {
        const lc_leg_t *leg = &legs[i];
        int parcel = leg->kind == LC_LEG_LOCAL ? -1 : leg->parcel;
        bool shares = parcel >= 0 && (leg->offset || leg->bytes != program->parcels[parcel].bytes);
        const char *obstacle = obstacle_to_lending(builder->spec, leg, !shares);
        if (leg->terminal && leg->kind != LC_LEG_SEND)
            program->regions[leg->region].unlendable = obstacle;
        if (obstacle)
            continue;
        if (parcel >= 0)
            program->parcels[parcel].loan = program->messages[program->parcels[parcel].message].loan_count++;
        if (leg->kind == LC_LEG_RECEIVE)
            continue;
        lc_offer_t *offer = &program->offers[program->offer_count++];
        *offer = (lc_offer_t){.ghosts = leg->piece.ghosts, .region = leg->region, .parcel = parcel};
        memcpy(offer->source, leg->piece.source, sizeof offer->source);
    }
    return COMM_OK;
}

static lc_box_place_t place_in_field(const lc_halo_spec_t *spec, int field, const int *at)
{
    lc_box_t box = lc_array_box(spec);
    return (lc_box_place_t){lc_field_view(&spec->fields[field], &box, spec->geometry.ndim), .buffer = field, .at = at};
}

static lc_box_place_t place_of_ghosts(const builder_t *builder, const lc_leg_t *leg, int field)
{
    const lc_halo_spec_t *spec = builder->spec;
    if (spec->ghosts == COMM_GHOSTS_BORDER)
        return place_in_field(spec, field, leg->piece.ghosts.origin);
    lc_box_t box = lc_region_box(&spec->geometry, leg->piece.region);
    return (lc_box_place_t){lc_dense_view(&spec->fields[field], spec->parity, &box, spec->geometry.ndim),
                            .buffer = lc_ghost_buffer(builder->program, leg->region, field),
                            .at = leg->piece.ghosts.origin};
}

static lc_box_place_t place_of_sites(const builder_t *builder, const lc_leg_t *leg, int field)
{
    const lc_halo_spec_t *spec = builder->spec;
    if (!spec->send_buffers)
        return place_in_field(spec, field, leg->piece.source);
    const lc_box_t *box = &builder->program->regions[leg->region].sent;
    return (lc_box_place_t){lc_dense_view(&spec->fields[field], spec->parity, box, spec->geometry.ndim),
                            .buffer = lc_send_buffer(builder->program, leg->region, field), .at = leg->piece.source};
}

/* The jobs of a terminal leg. Phases are applied where a piece starts. */
static int add_moves(builder_t *builder, const lc_leg_t *leg)
{
    const lc_halo_spec_t *spec = builder->spec;
    bool starts = leg->kind != LC_LEG_RECEIVE, ends = leg->kind != LC_LEG_SEND;
    bool in_place = !ends && builder->program->regions[leg->region].send_buffers.parcel >= 0;
    size_t offset = leg->offset;
    for (int f = 0; f < spec->field_count; f++) {
        lc_box_place_t wire = {wire_view(spec, leg, f), lc_parcel_buffer(builder->program, leg->parcel), offset,
                               leg->piece.ghosts.origin, true};
        offset += lc_align_line(wire.view.bytes);
        lc_move_t move = {&spec->fields[f], spec->parity, leg->piece.ghosts.extent, wire, wire, {1, 0}, false};
        if (starts && !spec->fields[f].ignores_phases) {
            move.phase[0] = leg->piece.phase[0];
            move.phase[1] = builder->reverse ? -leg->piece.phase[1] : leg->piece.phase[1];
        }
        if (in_place && move.phase[0] == 1 && move.phase[1] == 0)
            continue;
        if (starts && !in_place)
            move.from = (builder->reverse ? place_of_ghosts : place_of_sites)(builder, leg, f);
        if (ends)
            move.to = (builder->reverse ? place_of_sites : place_of_ghosts)(builder, leg, f);
        move.adds = ends && builder->reverse;
        COMM_TRY(lc_add_move(&builder->program->list, &move));
    }
    return COMM_OK;
}

/* Adds a leg's jobs to a span, which must be empty or end the list. */
static int add_jobs(builder_t *builder, const lc_leg_t *leg, lc_span_t *span)
{
    lc_program_t *program = builder->program;
    int first = program->list.count;
    span->first = first - span->count;
    if (leg->arrival)
        COMM_TRY(lc_add_box_copy(&program->list, lc_parcel_buffer(program, leg->parcel), leg->offset,
                                 lc_parcel_buffer(program, leg->arrival->parcel), leg->arrival->offset, leg->bytes));
    else
        COMM_TRY(add_moves(builder, leg));
    span->count = program->list.count - span->first;
    if (program->list.count > first)
        program->list.jobs[first].opens_piece = true;
    return COMM_OK;
}

static int write_jobs(builder_t *builder)
{
    lc_program_t *program = builder->program;
    for (int i = 0; i < builder->legs.count; i++) {
        const lc_leg_t *leg = &builder->legs.legs[i];
        lc_region_t *region = &program->regions[leg->region];
        if (leg->kind == LC_LEG_SEND)
            COMM_TRY(add_jobs(builder, leg, &program->parcels[leg->parcel].jobs));
        else if (leg->kind == LC_LEG_RECEIVE && leg->terminal && region->first_arrival != leg->parcel) {
            program->parcels[leg->parcel].next_arrival = region->first_arrival;
            region->first_arrival = leg->parcel;
        }
    }
    for (int i = 0; i < builder->legs.count; i++) {
        const lc_leg_t *leg = builder->legs.by_piece[i];
        if (leg->kind == LC_LEG_LOCAL)
            COMM_TRY(add_jobs(builder, leg, &program->regions[leg->region].local));
    }
    for (int i = 0; i < builder->legs.count; i++) {
        const lc_leg_t *leg = builder->legs.by_piece[i];
        lc_region_t *region = &program->regions[leg->region];
        if (leg->kind == LC_LEG_RECEIVE && leg->terminal && region->ghosts.parcel < 0)
            COMM_TRY(add_jobs(builder, leg, &region->finish));
    }
    return COMM_OK;
}

/* The parcel's only job, if it fills the whole parcel in order from runs at one stride. */
static const lc_job_t *whole_row(const lc_program_t *program, const lc_parcel_t *parcel)
{
    if (parcel->jobs.count != 1)
        return NULL;
    const lc_job_t *job = &program->list.jobs[parcel->jobs.first];
    bool fills =
        job->loops == 1 && job->to.stride[0] == job->run && (size_t)(job->run * job->extent[0]) == parcel->bytes;
    return job->from.format == LC_BYTES && fills ? job : NULL;
}

void lc_program_select(lc_program_t *program, unsigned faces)
{
    program->selected = faces;
    for (int m = 0; m < program->message_count; m++) {
        lc_halo_message_t *message = &program->messages[m];
        message->bytes = 0;
        for (int p = 0; p < message->parcels.count; p++) {
            lc_parcel_t *parcel = &program->parcels[message->parcels.first + p];
            if (!lc_is_selected(program, parcel->region))
                continue;
            parcel->offset = lc_align_line(message->bytes);
            message->whole = parcel->offset == 0 ? whole_row(program, parcel) : NULL;
            message->bytes = parcel->offset + parcel->bytes;
        }
    }
}

static int build(builder_t *builder)
{
    lc_program_t *program = builder->program;
    COMM_TRY(list_regions(&builder->spec->geometry, program));
    COMM_TRY(lc_legs_find(builder->spec, program, builder->reverse, &builder->legs));
    COMM_TRY(lay_out_messages(builder));
    if (!builder->reverse)
        find_lodgings(builder);
    if (builder->spec->in_place)
        COMM_TRY(find_loans(builder));
    COMM_TRY(write_jobs(builder));
    lc_program_select(program, COMM_ALL_FACES);
    for (int m = 0; m < program->message_count; m++)
        program->messages[m].capacity = program->messages[m].bytes;
    return COMM_OK;
}

int lc_program_build(const lc_halo_spec_t *spec, bool reverse, lc_program_t *program)
{
    *program = (lc_program_t){.field_count = spec->field_count};
    builder_t builder = {.spec = spec, .program = program, .reverse = reverse};
    int status = build(&builder);
    lc_legs_free(&builder.legs);
    return status;
}

void lc_program_free(lc_program_t *program)
{
    free(program->regions);
    free(program->messages);
    free(program->parcels);
    free(program->offers);
    free(program->list.jobs);
}
