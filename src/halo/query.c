/* The calls that tell the user where a plan's ghosts and send buffers are, and how they travel. */
#include "core/progress_thread.h"
#include "halo/halo.h"

extern inline ptrdiff_t comm_view_offset(const comm_view_t *view, const int *x);

/* For a dimension that can't exist, this returns a region that every plan refuses. */
unsigned comm_face(int dim, int side)
{
    return dim >= 0 && dim < COMM_MAX_DIMS ? COMM_FACE(dim, side) : COMM_FACE(COMM_MAX_DIMS, side);
}

static comm_view_t field_view(const comm_halo_t *halo, int field)
{
    comm_view_t view = halo->plan.views[field];
    view.base = halo->plan.buffers[field];
    return view;
}

static void *ghost_base(const lc_halo_plan_t *plan, int field, int index)
{
    int buffer = lc_ghost_buffer(&plan->forward, index, field);
    if (plan->spec.ghosts != COMM_GHOSTS_BORDER)
        return plan->buffers[buffer];
    return plan->buffers[field] ? plan->buffers[field] + (ptrdiff_t)plan->field_offsets[buffer] : NULL;
}

static comm_view_t ghost_view(const comm_halo_t *halo, int field, int index)
{
    comm_view_t view = halo->plan.views[lc_ghost_buffer(&halo->plan.forward, index, field)];
    view.base = ghost_base(&halo->plan, field, index);
    return view;
}

static int view_in_place(const comm_halo_t *halo, int field, int index, comm_view_t *view, const char *call)
{
    unsigned region = halo->plan.forward.regions[index].faces;
    bool selected = lc_is_selected(&halo->plan.forward, region);
    bool has_arrived = halo->exchange.state == LC_HALO_HOLDING ||
                       (halo->exchange.state == LC_HALO_EXCHANGING && !lc_region_is_due(halo->driver, index, region));
    if (selected && has_arrived) {
        lc_loans_view(halo->loans, field, index, view);
        return COMM_OK;
    }
    char name[LC_REGION_NAME_BYTES];
    return lc_fail(halo->plan.comm, COMM_ERR_STATE, call, "the %s is in place, and its ghosts at %s %s",
                   halo->plan.spec.label, lc_region_name(region, name),
                   selected ? "exist only between their wait and the release" : "aren't selected");
}

int comm_halo_view(const comm_halo_t *halo, int field, unsigned region, comm_view_t *view)
{
    int index = -1;
    COMM_TRY(region ? lc_halo_find_region(halo, field, region, __func__, &index)
                    : lc_halo_check_field(halo, field, __func__));
    LC_REQUIRE(halo->plan.comm, __func__, view);
    if (region && halo->loans)
        return view_in_place(halo, field, index, view, __func__);
    *view = region ? ghost_view(halo, field, index) : field_view(halo, field);
    return COMM_OK;
}

void *comm_halo_ghost(const comm_halo_t *halo, int field, unsigned region)
{
    int index;
    if (region == 0)
        return lc_halo_check_field(halo, field, __func__) == COMM_OK ? halo->plan.buffers[field] : NULL;
    if (lc_halo_find_region(halo, field, region, __func__, &index) != COMM_OK)
        return NULL;
    if (halo->loans) {
        lc_set_error(halo->plan.comm, __func__, "the %s is in place, so its ghosts have strides: use comm_halo_view",
                     halo->plan.spec.label);
        return NULL;
    }
    return ghost_base(&halo->plan, field, index);
}

static __attribute__((cold)) void *no_site(const comm_halo_t *halo, const int *x, const char *call, const char *why)
{
    char site[128] = "";
    for (int d = 0; d < halo->plan.spec.geometry.ndim; d++)
        lc_append(site, sizeof site, "%s%d", d ? "," : "", x[d]);
    lc_set_error(halo->plan.comm, call, "(%s) %s", site, why);
    return NULL;
}

static int locate(const comm_halo_t *halo, int field, const int *x, const char *call, int *vector, int *simd_lane)
{
    COMM_TRY(lc_halo_check_field(halo, field, call));
    LC_REQUIRE(halo->plan.comm, call, x);
    LC_REQUIRE(halo->plan.comm, call, vector);
    LC_REQUIRE(halo->plan.comm, call, simd_lane);
    const lc_halo_spec_t *spec = &halo->plan.spec;
    for (int d = 0; d < spec->geometry.ndim; d++)
        if (x[d] < -spec->geometry.depths[d][0] || x[d] >= spec->local[d] + spec->geometry.depths[d][1]) {
            no_site(halo, x, call, "is beyond the plan's depths");
            return COMM_ERR_ARGUMENT;
        }
    *simd_lane = 0;
    for (int d = spec->geometry.ndim - 1, along; d >= 0; d--) {
        vector[d] = lc_vector_at(&spec->fields[field], d, spec->local[d], x[d], &along);
        *simd_lane = *simd_lane * lc_simd_extent(&spec->fields[field], d) + along;
    }
    return COMM_OK;
}

int comm_halo_locate(const comm_halo_t *halo, int field, const int *x, int *vector, int *simd_lane)
{
    return locate(halo, field, x, __func__, vector, simd_lane);
}

void *comm_halo_site(const comm_halo_t *halo, int field, const int *x)
{
    int vector[COMM_MAX_DIMS] = {0}, simd_lane;
    if (locate(halo, field, x, __func__, vector, &simd_lane) != COMM_OK)
        return NULL;
    const lc_halo_spec_t *spec = &halo->plan.spec;
    unsigned region = 0;
    for (int d = 0; d < spec->geometry.ndim; d++)
        if (x[d] < 0 || x[d] >= spec->local[d])
            region |= COMM_FACE(d, x[d] < 0 ? -1 : +1);
    bool in_field = region == 0 || spec->ghosts == COMM_GHOSTS_BORDER;
    bool moves = spec->parity == COMM_BOTH_PARITIES || lc_parity_at(&spec->geometry, x) == (spec->parity == COMM_ODD);
    if (!moves && (!in_field || spec->fields[field].storage == COMM_ONE_PARITY))
        return no_site(halo, x, __func__, "doesn't have the plan's parity");
    if (!in_field && halo->plan.region_index[region] < 0)
        return no_site(halo, x, __func__, "is outside in more dimensions than the plan's corners allow");
    comm_view_t view;
    if (in_field)
        view = field_view(halo, field);
    else if (!halo->loans)
        view = ghost_view(halo, field, halo->plan.region_index[region]);
    else if (view_in_place(halo, field, halo->plan.region_index[region], &view, __func__) != COMM_OK)
        return NULL;
    if (view.places && view.places[lc_index_in_array(&view, vector)] < 0)
        return no_site(halo, x, __func__, "has no place in the field's table");
    if (view.base)
        return (char *)view.base + comm_view_offset(&view, vector) + simd_lane * view.simd_stride;
    return no_site(halo, x, __func__,
                   in_field ? "is in the field, which the plan knows only from a start"
                            : "is beyond an open edge, or its ghosts have no buffer yet");
}

/* Sets *base to a field's send buffer for the direction `region`, or to NULL if nothing is sent there. Sites that
 * travel towards `region` become their receiver's ghosts in the opposite region, so *index is set to the index of the
 * opposite region. */
static int find_send_buffer(const comm_halo_t *halo, int field, unsigned region, const char *call, int *index,
                            void **base)
{
    COMM_TRY(
        lc_halo_find_region(halo, field, region > COMM_ALL_FACES ? region : lc_region_opposite(region), call, index));
    if (halo->exchange.state != LC_HALO_IDLE)
        return lc_halo_require_idle(halo, call);
    if (!halo->plan.spec.send_buffers)
        return lc_fail(halo->plan.comm, COMM_ERR_STATE, call, "the %s wasn't made with send_buffers",
                       halo->plan.spec.label);
    const lc_program_t *program = &halo->plan.forward;
    const lc_alias_t *alias = &program->regions[*index].send_buffers;
    int buffer = lc_send_buffer(program, *index, field);
    if (!lc_is_selected(program, program->regions[*index].faces) ||
        !lc_sent_vectors(program, *index, field)->extent[0]) {
        *base = NULL;
    } else if (alias->section < 0) {
        *base = halo->plan.buffers[buffer];
    } else {
        const lc_section_t *section = &program->sections[alias->section];
        int lane = program->messages[section->message].lane;
        char *outbox = halo->driver->ops->outbox(halo->driver, lane);
        *base = outbox + section->offset + alias->offset + halo->plan.field_offsets[buffer];
    }
    return COMM_OK;
}

void *comm_halo_send_buffer(const comm_halo_t *halo, int field, unsigned region)
{
    int index;
    void *base = NULL;
    return find_send_buffer(halo, field, region, __func__, &index, &base) == COMM_OK ? base : NULL;
}

int comm_halo_send_view(const comm_halo_t *halo, int field, unsigned region, comm_view_t *view)
{
    int index;
    void *base = NULL;
    COMM_TRY(find_send_buffer(halo, field, region, __func__, &index, &base));
    LC_REQUIRE(halo->plan.comm, __func__, view);
    const lc_halo_spec_t *spec = &halo->plan.spec;
    *view = (comm_view_t){.ndim = spec->geometry.ndim};
    if (base)
        *view = lc_vector_view(&spec->fields[field], spec->parity, lc_sent_vectors(&halo->plan.forward, index, field),
                               view->ndim);
    view->base = base;
    return COMM_OK;
}

int comm_halo_route(const comm_halo_t *halo, unsigned region, comm_route_t *route)
{
    int index;
    COMM_TRY(lc_halo_find_region(halo, 0, region, __func__, &index));
    LC_REQUIRE(halo->plan.comm, __func__, route);
    LC_ENTER(halo->plan.comm);
    const lc_program_t *program = &halo->plan.forward;
    *route = (comm_route_t){program->regions[index].receives ? COMM_ROUTE_SELF : COMM_ROUTE_NONE, ""};
    for (int p = program->regions[index].first_arrival; p >= 0; p = program->sections[p].next_arrival) {
        comm_route_t last_hop =
            halo->driver->ops->route(halo->driver, program->messages[program->sections[p].message].lane);
        if (last_hop.kind > route->kind)
            *route = last_hop;
    }
    if (halo->loans && route->kind != COMM_ROUTE_NONE && !route->reason[0])
        route->reason = lc_loans_reason(halo->loans, index);
    return COMM_OK;
}

int comm_halo_traffic(const comm_halo_t *halo, int *messages, size_t *bytes)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_REQUIRE(halo->plan.comm, __func__, messages);
    LC_REQUIRE(halo->plan.comm, __func__, bytes);
    LC_ENTER(halo->plan.comm);
    *messages = 0;
    *bytes = 0;
    for (int m = halo->plan.forward.receive_count; m < halo->plan.forward.message_count; m++) {
        const lc_halo_message_t *message = &halo->plan.forward.messages[m];
        if (message->bytes && halo->driver->ops->route(halo->driver, message->lane).kind != COMM_ROUTE_SELF) {
            ++*messages;
            *bytes += message->bytes;
        }
    }
    return COMM_OK;
}

const comm_way_t *comm_halo_ways(const comm_halo_t *halo)
{
    return halo ? halo->plan.spec.ways : NULL;
}

comm_schedule_t comm_halo_schedule(const comm_halo_t *halo)
{
    return halo ? halo->plan.spec.schedule : COMM_ANY_SCHEDULE;
}

const int *comm_halo_origin(const comm_halo_t *halo)
{
    return halo ? halo->plan.spec.origin : NULL;
}

const int *comm_halo_local(const comm_halo_t *halo)
{
    return halo ? halo->plan.spec.local : NULL;
}

const int *comm_halo_lattice(const comm_halo_t *halo)
{
    return halo ? halo->plan.spec.lattice : NULL;
}
