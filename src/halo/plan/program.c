/* Turns a rank's hops into messages and copy jobs. */
#include "box/sparse.h"
#include "halo/plan/hops.h"

#include <stdlib.h>

typedef struct {
    const lc_halo_spec_t *spec;
    lc_program_t *program;
    lc_hops_t hops;
    bool reverse;
} program_builder_t;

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
            (lc_region_t){.faces = faces, .ghosts.section = -1, .send_buffers.section = -1, .first_arrival = -1};
    }
    return COMM_OK;
}

static bool carries(const lc_halo_spec_t *spec, const lc_hop_t *hop, int field)
{
    return lc_piece_has_field(&hop->piece, &spec->fields[field]);
}

static comm_view_t wire_view(const lc_halo_spec_t *spec, const lc_hop_t *hop, int field)
{
    comm_field_t travelling = lc_field_in_message(spec, field, &hop->piece);
    return lc_vector_wire_view(&travelling, spec->parity, &hop->piece.ghosts, spec->geometry.ndim);
}

static void open_message(lc_program_t *program, const lc_hop_t *hop)
{
    lc_halo_message_t *message = &program->messages[program->message_count++];
    *message = (lc_halo_message_t){.is_send = hop->kind == LC_HOP_SEND,
                                   .loopback = hop->loopback,
                                   .stage = hop->stage,
                                   .id = hop->id,
                                   .sections.first = program->section_count};
    memcpy(message->peer, hop->peer, sizeof message->peer);
    program->receive_count += !message->is_send;
}

/* Groups the hops into sections and messages. */
static int lay_out_messages(program_builder_t *builder)
{
    lc_program_t *program = builder->program;
    program->messages = calloc((size_t)builder->hops.count + 1, sizeof *program->messages);
    program->sections = calloc((size_t)builder->hops.count + 1, sizeof *program->sections);
    if (!program->messages || !program->sections)
        return COMM_ERR_MEMORY;
    double total = 0;
    for (int i = 0; i < builder->hops.count && builder->hops.hops[i].kind != LC_HOP_LOCAL; i++) {
        lc_hop_t *hop = &builder->hops.hops[i];
        bool new_message = i == 0 || lc_compare_messages(hop - 1, hop) != 0;
        if (new_message)
            open_message(program, hop);
        if (new_message || hop[-1].region != hop->region) {
            program->sections[program->section_count++] =
                (lc_section_t){.region = hop->piece.region, .message = program->message_count - 1, .loan = -1};
            program->messages[program->message_count - 1].sections.count++;
        }
        for (int f = 0; f < builder->spec->field_count; f++) {
            if (!carries(builder->spec, hop, f))
                continue;
            size_t bytes = wire_view(builder->spec, hop, f).bytes;
            if ((total += (double)bytes) >= LC_MAX_ARRAY_BYTES)
                return COMM_ERR_MEMORY;
            hop->bytes = lc_align_line(hop->bytes) + bytes;
        }
        hop->section = program->section_count - 1;
        hop->offset = lc_align_line(program->sections[hop->section].bytes);
        program->sections[hop->section].bytes = hop->offset + hop->bytes;
    }
    return COMM_OK;
}

static void widen_box(lc_box_t *box, const lc_box_t *other, int ndim)
{
    for (int d = 0; d < ndim; d++) {
        int low = other->origin[d], high = low + other->extent[d];
        if (box->extent[d] && box->origin[d] + box->extent[d] > high)
            high = box->origin[d] + box->extent[d];
        if (box->extent[d] && box->origin[d] < low)
            low = box->origin[d];
        box->origin[d] = low;
        box->extent[d] = high - low;
    }
}

static void include_source(const program_builder_t *builder, const lc_hop_t *hop)
{
    const lc_halo_spec_t *spec = builder->spec;
    lc_box_t sites = hop->piece.ghosts;
    memcpy(sites.origin, hop->piece.source, sizeof sites.origin);
    for (int f = 0; f < spec->field_count && spec->send_buffers; f++) {
        if (!carries(spec, hop, f))
            continue;
        lc_box_t *sent = lc_sent_vectors(builder->program, hop->region, f);
        lc_box_t vectors = lc_vector_box(&spec->fields[f], spec->local, &sites, spec->geometry.ndim);
        widen_box(sent, &vectors, spec->geometry.ndim);
        sent->parity = lc_parity_at(&spec->geometry, sent->origin);
    }
    builder->program->regions[hop->region].sends = true;
}

/* count_sites returns how many ghosts a hop's piece fills, and count_ghosts how many a whole region has. Both count a
 * site once for each field and virtual node that has it as a ghost. */
static double count_sites(const lc_halo_spec_t *spec, const lc_hop_t *hop)
{
    double sites = 0;
    for (int f = 0; f < spec->field_count; f++)
        sites += carries(spec, hop, f);
    for (int d = 0; d < spec->geometry.ndim; d++)
        sites *= hop->piece.ghosts.extent[d];
    return sites;
}

static double count_ghosts(const lc_halo_spec_t *spec, const lc_box_t *box, unsigned region)
{
    double total = 0;
    for (int f = 0; f < spec->field_count; f++) {
        double sites = 1;
        for (int d = 0; d < spec->geometry.ndim; d++)
            sites *= box->extent[d] * (lc_region_side(region, d) ? lc_virtual_nodes(&spec->fields[f], d) : 1);
        total += sites;
    }
    return total;
}

/* Returns whether a boundary's shift may put sites into other SIMD lanes than those that they came from. */
static bool shifts_vectors(const lc_halo_spec_t *spec)
{
    bool shifts = false, has_vectors = false;
    for (int d = 0; d < spec->geometry.ndim; d++)
        shifts = shifts || lc_boundary_shifts(&spec->geometry.boundary[d]);
    for (int f = 0; f < spec->field_count; f++)
        has_vectors = has_vectors || lc_simd_lanes(&spec->fields[f]) > 1;
    return shifts && has_vectors;
}

/* Finds the regions whose ghosts or send buffers need no memory of their own. If they are a single piece with no wire
 * format, they have the same layout as that piece in its message. The user can then read or write the message's buffer
 * directly. */
static void find_aliases(program_builder_t *builder)
{
    const lc_halo_spec_t *spec = builder->spec;
    double owned_sites[LC_MAX_REGIONS] = {0};
    bool exact = true;
    for (int f = 0; f < spec->field_count; f++)
        exact = exact && spec->fields[f].wire == COMM_WIRE_EXACT;
    for (int i = 0; i < builder->hops.count; i++) {
        const lc_hop_t *hop = &builder->hops.hops[i];
        lc_region_t *region = &builder->program->regions[hop->region];
        lc_alias_t here = {hop->section, hop->offset};
        if (hop->terminal && hop->kind != LC_HOP_RECEIVE) {
            bool may_alias = exact && spec->moves_send_buffers && !spec->defers_ghosts && !region->sends &&
                             lc_region_keeps_vectors(spec, region->faces) && !shifts_vectors(spec);
            region->send_buffers = may_alias ? here : (lc_alias_t){-1, 0};
            include_source(builder, hop);
        }
        if (hop->terminal && hop->kind != LC_HOP_SEND) {
            lc_box_t whole = lc_region_box(&spec->geometry, region->faces);
            region->receives = true;
            owned_sites[hop->region] += count_sites(spec, hop);
            region->is_whole = owned_sites[hop->region] == count_ghosts(spec, &whole, region->faces);
            if (exact && spec->ghosts == COMM_GHOSTS_ALTERNATING && !spec->defers_ghosts &&
                hop->kind == LC_HOP_RECEIVE &&
                memcmp(whole.extent, hop->piece.ghosts.extent, sizeof whole.extent) == 0 &&
                lc_region_keeps_vectors(spec, region->faces))
                region->ghosts = here;
        }
    }
}

/* Returns why a hop's piece can't be lent, or NULL if it can. `alone` says that no other piece shares its section. Both
 * ends of the hop get the same answer. */
static const char *obstacle_to_lending(const lc_halo_spec_t *spec, const lc_hop_t *hop, bool alone)
{
    const lc_piece_t *piece = &hop->piece;
    for (int f = 0; f < spec->field_count; f++) {
        if (spec->fields[f].wire != COMM_WIRE_EXACT)
            return "a field has a wire format";
        if (lc_simd_lanes(&spec->fields[f]) || spec->fields[f].places)
            return "a field holds vectors or has a table of places";
        if (!spec->fields[f].ignores_phases && (piece->phase[0] != 1 || piece->phase[1] != 0))
            return "the boundary has a phase";
    }
    lc_geometry_t theirs = spec->geometry;
    memcpy(theirs.coords, piece->receiver, sizeof theirs.coords);
    lc_box_t whole = lc_region_box(&theirs, piece->region);
    if (memcmp(whole.extent, piece->ghosts.extent, sizeof whole.extent) != 0)
        return "these ghosts aren't one box of one rank's sites";
    return hop->one_hop && alone ? NULL : "the schedule passes these sites through other ranks";
}

static int find_loans(program_builder_t *builder)
{
    lc_program_t *program = builder->program;
    const lc_hop_t *hops = builder->hops.hops;
    int count = builder->hops.count;
    program->offers = calloc((size_t)count + 1, sizeof *program->offers);
    if (!program->offers)
        return COMM_ERR_MEMORY;
    for (int i = 0; i < count; i++) {
        const lc_hop_t *hop = &hops[i];
        int section = hop->kind == LC_HOP_LOCAL ? -1 : hop->section;
        bool shares = section >= 0 && (hop->offset || hop->bytes != program->sections[section].bytes);
        const char *obstacle = obstacle_to_lending(builder->spec, hop, !shares);
        if (hop->terminal && hop->kind != LC_HOP_SEND)
            program->regions[hop->region].unlendable = obstacle;
        if (obstacle)
            continue;
        if (section >= 0)
            program->sections[section].loan = program->messages[program->sections[section].message].loan_count++;
        if (hop->kind == LC_HOP_RECEIVE)
            continue;
        lc_lendable_t *offer = &program->offers[program->offer_count++];
        *offer = (lc_lendable_t){.ghosts = hop->piece.ghosts, .region = hop->region, .section = section};
        memcpy(offer->source, hop->piece.source, sizeof offer->source);
    }
    return COMM_OK;
}

static lc_box_place_t place_of_ghosts(const program_builder_t *builder, const lc_hop_t *hop, int field)
{
    const lc_halo_spec_t *spec = builder->spec;
    bool in_border = spec->ghosts == COMM_GHOSTS_BORDER;
    return (lc_box_place_t){in_border ? lc_halo_field_view(spec, field)
                                      : lc_halo_ghost_view(spec, field, hop->piece.region),
                            .buffer = in_border ? field : lc_ghost_buffer(builder->program, hop->region, field),
                            .at = hop->piece.ghosts.origin, .local = spec->local, .node = hop->piece.node};
}

static lc_box_place_t place_of_sites(const program_builder_t *builder, const lc_hop_t *hop, int field)
{
    const lc_halo_spec_t *spec = builder->spec;
    if (!spec->send_buffers)
        return (lc_box_place_t){lc_halo_field_view(spec, field), .buffer = field, .at = hop->piece.source,
                                .local = spec->local};
    const lc_box_t *box = lc_sent_vectors(builder->program, hop->region, field);
    return (lc_box_place_t){lc_vector_view(&spec->fields[field], spec->parity, box, spec->geometry.ndim),
                            .buffer = lc_send_buffer(builder->program, hop->region, field), .at = hop->piece.source,
                            .local = spec->local};
}

/* Adds the jobs that pack a piece on the rank where it starts, or that unpack it on the rank where it ends. Packing
 * also multiplies the piece by its boundary phase. */
static int add_moves(program_builder_t *builder, const lc_hop_t *hop)
{
    const lc_halo_spec_t *spec = builder->spec;
    bool starts = hop->kind != LC_HOP_RECEIVE, ends = hop->kind != LC_HOP_SEND;
    bool aliased = !ends && builder->program->regions[hop->region].send_buffers.section >= 0;
    size_t offset = hop->offset;
    for (int f = 0; f < spec->field_count; f++) {
        if (!carries(spec, hop, f))
            continue;
        comm_field_t field = spec->fields[f], travelling = lc_field_in_message(spec, f, &hop->piece);
        field.wire = travelling.wire;
        lc_box_place_t wire = {wire_view(spec, hop, f),
                               lc_section_buffer(builder->program, hop->section),
                               offset,
                               hop->piece.ghosts.origin,
                               true,
                               .layout = &travelling};
        offset += lc_align_line(wire.view.bytes);
        lc_move_t move = {&field, spec->parity, hop->piece.ghosts.extent, wire, wire, {1, 0}, false};
        if (starts && !spec->fields[f].ignores_phases) {
            move.phase[0] = hop->piece.phase[0];
            move.phase[1] = builder->reverse ? -hop->piece.phase[1] : hop->piece.phase[1];
        }
        if (aliased && move.phase[0] == 1 && move.phase[1] == 0)
            continue;
        if (starts && !aliased)
            move.from = (builder->reverse ? place_of_ghosts : place_of_sites)(builder, hop, f);
        if (ends)
            move.to = (builder->reverse ? place_of_sites : place_of_ghosts)(builder, hop, f);
        move.adds = ends && builder->reverse;
        COMM_TRY(lc_add_move(&builder->program->list, &move));
    }
    return COMM_OK;
}

/* Appends a hop's jobs to the program's list, and extends `span` over them. The span must be empty, or end where the
 * list ends. */
static int add_jobs(program_builder_t *builder, const lc_hop_t *hop, lc_span_t *span)
{
    lc_program_t *program = builder->program;
    int first = program->list.count;
    span->first = first - span->count;
    if (hop->arrival)
        COMM_TRY(lc_add_box_copy(&program->list, lc_section_buffer(program, hop->section), hop->offset,
                                 lc_section_buffer(program, hop->arrival->section), hop->arrival->offset, hop->bytes));
    else
        COMM_TRY(add_moves(builder, hop));
    span->count = program->list.count - span->first;
    if (program->list.count > first)
        program->list.jobs[first].opens_piece = true;
    return COMM_OK;
}

static int write_jobs(program_builder_t *builder)
{
    lc_program_t *program = builder->program;
    for (int i = 0; i < builder->hops.count; i++) {
        const lc_hop_t *hop = &builder->hops.hops[i];
        lc_region_t *region = &program->regions[hop->region];
        if (hop->kind == LC_HOP_SEND)
            COMM_TRY(add_jobs(builder, hop, &program->sections[hop->section].jobs));
        else if (hop->kind == LC_HOP_RECEIVE && hop->terminal && region->first_arrival != hop->section) {
            program->sections[hop->section].next_arrival = region->first_arrival;
            region->first_arrival = hop->section;
        }
    }
    for (int i = 0; i < builder->hops.count; i++) {
        const lc_hop_t *hop = builder->hops.by_piece[i];
        program->local_count += hop->kind == LC_HOP_LOCAL;
        if (hop->kind == LC_HOP_LOCAL)
            COMM_TRY(add_jobs(builder, hop, &program->regions[hop->region].local));
    }
    for (int i = 0; i < builder->hops.count; i++) {
        const lc_hop_t *hop = builder->hops.by_piece[i];
        lc_region_t *region = &program->regions[hop->region];
        if (hop->kind == LC_HOP_RECEIVE && hop->terminal && region->ghosts.section < 0)
            COMM_TRY(add_jobs(builder, hop, &region->finish));
    }
    return COMM_OK;
}

/* Moves a region's copies within the rank from the start of the exchange to the unpacking, if its ghosts are large. A
 * ghost vector takes some SIMD lanes from this rank and the rest from a message. Copying the rank's own SIMD lanes at
 * the start hides that copy behind the message's latency. But for ghosts that outgrow the first-level cache, it is
 * faster to write all SIMD lanes in one pass. */
static int merge_at_finish(lc_job_list_t *list, lc_region_t *region)
{
    enum { LARGE_MESSAGE = 8 << 10 };
    int count = region->local.count, first = list->count;
    if (count == 0 || count != region->finish.count)
        return COMM_OK;
    for (int j = 0; j < count; j++) {
        const lc_job_t *packed = &list->jobs[region->finish.first + j];
        if (packed->run * packed->extent[0] < LARGE_MESSAGE ||
            !lc_can_merge_simd_lanes(&list->jobs[region->local.first + j], packed))
            return COMM_OK;
    }
    for (int j = 0; j < 2 * count; j++) {
        lc_job_t *jobs = lc_make_room(list->jobs, sizeof *jobs, list->count, &list->capacity);
        if (!jobs)
            return COMM_ERR_MEMORY;
        list->jobs = jobs;
        jobs[list->count] = jobs[(j % 2 ? region->finish.first : region->local.first) + j / 2];
        jobs[list->count++].merges_next = j % 2 == 0;
    }
    region->local.count = 0;
    region->finish = (lc_span_t){first, 2 * count};
    return COMM_OK;
}

/* Returns the job that packs a section, if there is only one and it is a plain copy of evenly spaced blocks. The
 * backend could then read those blocks itself. Otherwise returns NULL. */
static const lc_job_t *whole_row(const lc_program_t *program, const lc_section_t *section)
{
    if (section->jobs.count != 1)
        return NULL;
    const lc_job_t *job = &program->list.jobs[section->jobs.first];
    bool fills =
        job->loops == 1 && job->to.stride[0] == job->run && (size_t)(job->run * job->extent[0]) == section->bytes;
    /* A forwarded piece must be copied. It lies in an inbox, which would be freed with an abandoned plan while the
     * backend might still read it. */
    bool is_forwarded = job->from.buffer >= lc_section_buffer(program, 0);
    return job->from.format == LC_BYTES && !job->is_sparse && fills && !is_forwarded ? job : NULL;
}

void lc_program_select(lc_program_t *program, unsigned faces)
{
    program->selected = faces;
    for (int m = 0; m < program->message_count; m++) {
        lc_halo_message_t *message = &program->messages[m];
        message->bytes = 0;
        for (int p = 0; p < message->sections.count; p++) {
            lc_section_t *section = &program->sections[message->sections.first + p];
            if (!lc_is_selected(program, section->region))
                continue;
            section->offset = lc_align_line(message->bytes);
            message->whole = section->offset == 0 ? whole_row(program, section) : NULL;
            message->bytes = section->offset + section->bytes;
        }
    }
}

static int build(program_builder_t *builder)
{
    lc_program_t *program = builder->program;
    COMM_TRY(list_regions(&builder->spec->geometry, program));
    COMM_TRY(lc_hops_find(builder->spec, program, builder->reverse, &builder->hops));
    COMM_TRY(lay_out_messages(builder));
    if (builder->spec->send_buffers) {
        program->sent = calloc((size_t)program->region_count * (size_t)program->field_count, sizeof *program->sent);
        if (!program->sent)
            return COMM_ERR_MEMORY;
    }
    if (!builder->reverse)
        find_aliases(builder);
    if (builder->spec->in_place)
        COMM_TRY(find_loans(builder));
    COMM_TRY(write_jobs(builder));
    for (int r = 0; r < program->region_count && !builder->spec->device; r++)
        COMM_TRY(merge_at_finish(&program->list, &program->regions[r]));
    lc_program_select(program, COMM_ALL_FACES);
    for (int m = 0; m < program->message_count; m++)
        program->messages[m].capacity = program->messages[m].bytes;
    return COMM_OK;
}

int lc_program_build(const lc_halo_spec_t *spec, bool reverse, lc_program_t *program)
{
    *program = (lc_program_t){.field_count = spec->field_count};
    program_builder_t builder = {.spec = spec, .program = program, .reverse = reverse};
    int status = build(&builder);
    lc_hops_free(&builder.hops);
    return status;
}

void lc_program_free(lc_program_t *program)
{
    free(program->regions);
    free(program->messages);
    free(program->sections);
    free(program->offers);
    free(program->sent);
    lc_free_jobs(&program->list);
}
