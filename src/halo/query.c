/* Where a plan's ghosts and send buffers are, and how they travel. */
#include "halo/driver.h"
#include "halo/loans.h"

static int index_of(const comm_halo_t *halo, unsigned region)
{
    return region >> 2 * halo->spec.geometry.ndim ? -1 : halo->region_index[region];
}

static int check_field(const comm_halo_t *halo, int field, const char *call)
{
    LC_REQUIRE(NULL, call, halo);
    if (field < 0 || field >= halo->spec.field_count)
        return lc_fail(halo->comm, COMM_ERR_ARGUMENT, call, "there is no field %d: the plan has %d", field,
                       halo->spec.field_count);
    return COMM_OK;
}

static inline int find_region(const comm_halo_t *halo, int field, unsigned region, const char *call, int *index)
{
    COMM_TRY(check_field(halo, field, call));
    *index = index_of(halo, region);
    if (*index >= 0)
        return COMM_OK;
    char name[LC_REGION_NAME_BYTES];
    return lc_fail(halo->comm, COMM_ERR_ARGUMENT, call, "the plan's depths and corners give it no ghosts at %s",
                   lc_region_name(region, name));
}

static comm_view_t field_view(const comm_halo_t *halo, int field)
{
    lc_box_t box = lc_array_box(&halo->spec);
    comm_view_t view = lc_field_view(&halo->spec.fields[field], &box, halo->spec.geometry.ndim);
    view.base = halo->buffers[field];
    return view;
}

static comm_view_t ghost_view(const comm_halo_t *halo, int field, int index)
{
    const lc_halo_spec_t *spec = &halo->spec;
    lc_box_t box = lc_region_box(&spec->geometry, halo->forward.regions[index].faces);
    if (spec->ghosts != COMM_GHOSTS_BORDER) {
        comm_view_t view = lc_dense_view(&spec->fields[field], spec->parity, &box, spec->geometry.ndim);
        view.base = halo->buffers[lc_ghost_buffer(&halo->forward, index, field)];
        return view;
    }
    comm_view_t view = field_view(halo, field);
    ptrdiff_t offset = lc_narrow_view(&view, box.origin, &box);
    view.base = view.base ? (char *)view.base + offset : NULL;
    return view;
}

int comm_halo_view(const comm_halo_t *halo, int field, unsigned region, comm_view_t *view)
{
    int index = -1;
    COMM_TRY(region ? find_region(halo, field, region, __func__, &index) : check_field(halo, field, __func__));
    LC_REQUIRE(halo->comm, __func__, view);
    if (region && halo->loans)
        return lc_loans_view(halo, field, index, view, __func__);
    *view = region ? ghost_view(halo, field, index) : field_view(halo, field);
    return COMM_OK;
}

void *comm_halo_ghost(const comm_halo_t *halo, int field, unsigned region)
{
    int index;
    if (region == 0)
        return check_field(halo, field, __func__) == COMM_OK ? halo->buffers[field] : NULL;
    if (find_region(halo, field, region, __func__, &index) != COMM_OK)
        return NULL;
    if (halo->loans) {
        lc_set_error(halo->comm, __func__, "the %s is in place, so its ghosts have strides: use comm_halo_view",
                     halo->label);
        return NULL;
    }
    if (halo->spec.ghosts == COMM_GHOSTS_BORDER)
        return ghost_view(halo, field, index).base;
    return halo->buffers[lc_ghost_buffer(&halo->forward, index, field)];
}

static __attribute__((cold)) void *no_site(const comm_halo_t *halo, const int *x, const char *why)
{
    char site[128] = "";
    for (int d = 0; d < halo->spec.geometry.ndim; d++)
        lc_append(site, sizeof site, "%s%d", d ? "," : "", x[d]);
    lc_set_error(halo->comm, "comm_halo_site", "(%s) %s", site, why);
    return NULL;
}

static int check_site_arguments(const comm_halo_t *halo, int field, const int *x, const char *call)
{
    COMM_TRY(check_field(halo, field, call));
    LC_REQUIRE(halo->comm, call, x);
    return COMM_OK;
}

void *comm_halo_site(const comm_halo_t *halo, int field, const int *x)
{
    if (check_site_arguments(halo, field, x, __func__) != COMM_OK)
        return NULL;
    const lc_halo_spec_t *spec = &halo->spec;
    unsigned region = 0;
    for (int d = 0; d < spec->geometry.ndim; d++) {
        if (x[d] < -spec->geometry.depths[d][0] || x[d] >= halo->local[d] + spec->geometry.depths[d][1])
            return no_site(halo, x, "is beyond the plan's depths");
        if (x[d] < 0 || x[d] >= halo->local[d])
            region |= COMM_FACE(d, x[d] < 0 ? -1 : +1);
    }
    bool in_field = region == 0 || spec->ghosts == COMM_GHOSTS_BORDER;
    bool moves = spec->parity == COMM_BOTH_PARITIES || lc_parity_at(&spec->geometry, x) == (spec->parity == COMM_ODD);
    if (!moves && (!in_field || spec->fields[field].storage == COMM_ONE_PARITY))
        return no_site(halo, x, "doesn't have the plan's parity");
    if (!in_field && index_of(halo, region) < 0)
        return no_site(halo, x, "is outside in more dimensions than the plan's corners allow");
    comm_view_t view;
    if (in_field)
        view = field_view(halo, field);
    else if (!halo->loans)
        view = ghost_view(halo, field, index_of(halo, region));
    else if (lc_loans_view(halo, field, index_of(halo, region), &view, __func__) != COMM_OK)
        return NULL;
    if (view.base)
        return (char *)view.base + comm_view_offset(&view, x);
    return no_site(halo, x,
                   in_field ? "is in the field, which the plan knows only from a start"
                            : "is beyond an open edge, or its ghosts have no buffer yet");
}

int comm_halo_set_ghost(comm_halo_t *halo, int field, unsigned region, void *buffer)
{
    int index;
    COMM_TRY(lc_halo_require_idle(halo, __func__));
    COMM_TRY(find_region(halo, field, region, __func__, &index));
    LC_REQUIRE(halo->comm, __func__, buffer);
    if (halo->spec.ghosts != COMM_GHOSTS_USER)
        return lc_fail(halo->comm, COMM_ERR_STATE, __func__, "the %s wasn't made with COMM_GHOSTS_USER", halo->label);
    if (!halo->forward.regions[index].receives)
        return COMM_OK;
    COMM_TRY(lc_halo_admit(halo, __func__, buffer));
    char **slot = &halo->buffers[lc_ghost_buffer(&halo->forward, index, field)];
    halo->ghosts_unset -= *slot == NULL;
    *slot = buffer;
    return COMM_OK;
}

/* Sites that travel towards `region` become ghosts on the opposite side, and *index is that region's. */
static int find_send_buffer(const comm_halo_t *halo, int field, unsigned region, const char *call, int *index,
                            void **base)
{
    COMM_TRY(find_region(halo, field, region > COMM_ALL_FACES ? region : lc_region_opposite(region), call, index));
    if (halo->running)
        return lc_halo_require_idle(halo, call);
    if (!halo->spec.send_buffers)
        return lc_fail(halo->comm, COMM_ERR_STATE, call, "the %s wasn't made with send_buffers", halo->label);
    const lc_program_t *program = &halo->forward;
    const lc_lodging_t *lodging = &program->regions[*index].send_buffers;
    int buffer = lc_send_buffer(program, *index, field);
    if (!lc_is_selected(program, program->regions[*index].faces)) {
        *base = NULL;
    } else if (lodging->parcel < 0) {
        *base = halo->buffers[buffer];
    } else {
        const lc_parcel_t *parcel = &program->parcels[lodging->parcel];
        int lane = program->messages[parcel->message].lane;
        char *outbox = halo->driver ? halo->driver->outbox(halo, lane) : lc_lane_outbox(halo->lanes, lane);
        *base = outbox + parcel->offset + lodging->offset + halo->field_offsets[buffer];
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
    LC_REQUIRE(halo->comm, __func__, view);
    const lc_halo_spec_t *spec = &halo->spec;
    *view = (comm_view_t){.ndim = spec->geometry.ndim};
    if (base)
        *view = lc_dense_view(&spec->fields[field], spec->parity, &halo->forward.regions[index].sent, view->ndim);
    view->base = base;
    return COMM_OK;
}

int comm_halo_route(const comm_halo_t *halo, unsigned region, comm_route_t *route)
{
    int index;
    COMM_TRY(find_region(halo, 0, region, __func__, &index));
    LC_REQUIRE(halo->comm, __func__, route);
    const lc_program_t *program = &halo->forward;
    *route = (comm_route_t){program->regions[index].receives ? COMM_ROUTE_SELF : COMM_ROUTE_NONE, ""};
    for (int p = program->regions[index].first_arrival; p >= 0; p = program->parcels[p].next_arrival) {
        const lc_halo_message_t *message = &program->messages[program->parcels[p].message];
        if (message->route > route->kind)
            *route = lc_halo_lane_route(halo, message->lane);
    }
    if (halo->loans && route->kind != COMM_ROUTE_NONE && !route->reason[0])
        route->reason = lc_loans_reason(halo, index);
    return COMM_OK;
}

int comm_halo_traffic(const comm_halo_t *halo, int *messages, size_t *bytes)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_REQUIRE(halo->comm, __func__, messages);
    LC_REQUIRE(halo->comm, __func__, bytes);
    *messages = 0;
    *bytes = 0;
    for (int m = halo->forward.receive_count; m < halo->forward.message_count; m++) {
        const lc_halo_message_t *message = &halo->forward.messages[m];
        if (message->bytes && message->route != COMM_ROUTE_SELF) {
            ++*messages;
            *bytes += message->bytes;
        }
    }
    return COMM_OK;
}

const comm_way_t *comm_halo_ways(const comm_halo_t *halo)
{
    return halo ? halo->ways : NULL;
}

const int *comm_halo_origin(const comm_halo_t *halo)
{
    return halo ? halo->origin : NULL;
}

const int *comm_halo_local(const comm_halo_t *halo)
{
    return halo ? halo->local : NULL;
}

const int *comm_halo_lattice(const comm_halo_t *halo)
{
    return halo ? halo->lattice : NULL;
}
