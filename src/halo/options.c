/* Checks a plan's options, on each rank and between ranks, and gathers the decomposition. */
#include "bootstrap/agree.h"
#include "collective/describe.h"
#include "grid/grid.h"
#include "halo/halo.h"
#include "message/deferred_delivery.h"

#include <stdio.h>
#include <stdlib.h>

static const char call[] = "comm_halo_create";

enum { MAX_EXTENT = 1 << 29, FIELD_TERMS = 7 };

#define refuse(halo, ...) lc_fail((halo)->comm, COMM_ERR_ARGUMENT, call, __VA_ARGS__)

/* `index` is printed after the name, unless it is negative. */
static int check_range(const comm_halo_t *halo, const char *name, int index, int64_t value, int64_t low, int64_t high)
{
    if (value >= low && value <= high)
        return COMM_OK;
    char subscript[16] = "";
    if (index >= 0)
        snprintf(subscript, sizeof subscript, "[%d]", index);
    return refuse(halo, "%s%s is %lld, and must be from %lld to %lld", name, subscript, (long long)value,
                  (long long)low, (long long)high);
}

static int read_local(comm_halo_t *halo, const comm_halo_options_t *options)
{
    static const int none[COMM_MAX_DIMS];
    memcpy(halo->local, options->local, (size_t)halo->spec.geometry.ndim * sizeof *halo->local);
    if (memcmp(options->local, none, sizeof none) != 0)
        return COMM_OK;
    if (!comm_grid_lattice(halo->grid))
        return refuse(halo, "local isn't set, and the grid's options gave no lattice to cut it from");
    return lc_grid_block(halo->grid, call, NULL, halo->comm->rank, NULL, halo->local);
}

static int read_extents(comm_halo_t *halo, const comm_halo_options_t *options)
{
    lc_geometry_t *geometry = &halo->spec.geometry;
    bool by_side = false;
    COMM_TRY(read_local(halo, options));
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        const int *depths = options->depths[d];
        by_side = by_side || depths[0] || depths[1];
        if (d >= geometry->ndim && (options->local[d] > 1 || depths[0] || depths[1]))
            return refuse(halo,
                          "local[%d] or depths[%d] is set, but the grid has %d dimensions; one that isn't split "
                          "can be a field's batch",
                          d, d, geometry->ndim);
    }
    COMM_TRY(check_range(halo, "depth", -1, options->depth, 0, COMM_MAX_DEPTH));
    if (by_side && options->depth)
        return refuse(halo, "both depth and depths are set");
    for (int d = 0; d < geometry->ndim; d++) {
        COMM_TRY(check_range(halo, "local", d, halo->local[d], 1, MAX_EXTENT));
        for (int side = 0; side < 2; side++) {
            COMM_TRY(check_range(halo, "depths", d, options->depths[d][side], 0, COMM_MAX_DEPTH));
            geometry->depths[d][side] = by_side ? options->depths[d][side] : options->depth ? options->depth : 1;
        }
    }
    COMM_TRY(check_range(halo, "corners", -1, options->corners, 0, COMM_ALL_CORNERS));
    if (options->corners == 1 && geometry->ndim > 1) /* as `.corners = true` would be */
        return refuse(halo, "corners is 1: leave it 0 for faces only, or give 2 or more, or COMM_ALL_CORNERS");
    geometry->corners = options->corners > geometry->ndim ? geometry->ndim : options->corners ? options->corners : 1;
    return COMM_OK;
}

static int read_boundaries(comm_halo_t *halo, const comm_halo_options_t *options)
{
    lc_geometry_t *geometry = &halo->spec.geometry;
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        comm_boundary_t *boundary = &geometry->boundary[d];
        *boundary = options->boundary[d];
        double *phase = boundary->phase;
        phase[0] = phase[0] == 0 && phase[1] == 0 ? 1 : phase[0] + 0.0; /* the sum turns -0 into 0 */
        phase[1] += 0.0;
        if (!(fabs(hypot(phase[0], phase[1]) - 1) < 1e-6))
            return refuse(halo, "boundary[%d].phase is %g%+gi, and must have modulus 1", d, phase[0], phase[1]);
        bool twisted = phase[0] != 1 || phase[1] != 0 || lc_boundary_shifts(boundary);
        if (d >= geometry->ndim && (twisted || boundary->open))
            return refuse(halo, "boundary[%d] is set, but the grid has %d dimensions", d, geometry->ndim);
        boundary->open = boundary->open || (d < geometry->ndim && !comm_grid_is_periodic(halo->grid, d));
        if (boundary->open && twisted)
            return refuse(halo, "dimension %d is open, so it can't have a phase or a shift", d);
    }
    for (int d = 0; d < geometry->ndim; d++) {
        for (int along = 0; along < COMM_MAX_DIMS; along++) {
            const comm_boundary_t *target = &geometry->boundary[along];
            if (geometry->boundary[d].shift[along] &&
                (along >= geometry->ndim || target->open || lc_boundary_shifts(target)))
                return refuse(halo, "boundary[%d] shifts along dimension %d, which is absent, open or shifted itself",
                              d, along);
        }
    }
    return COMM_OK;
}

/* Whether the field's type allows for the arithmetic that the plan does on it. */
static int check_numbers(const comm_halo_t *halo, const comm_field_t *field, int f)
{
    bool phased = false, rotated = false;
    for (int d = 0; d < halo->spec.geometry.ndim && !field->ignores_phases; d++) {
        const double *phase = halo->spec.geometry.boundary[d].phase;
        rotated = rotated || phase[1] != 0;
        phased = phased || rotated || phase[0] != 1;
    }
    if (field->type == COMM_BYTE) {
        const char *need = phased ? "a phase" : field->wire ? "a wire format" : halo->reversible ? "reversing" : NULL;
        return need ? refuse(halo, "field %d is raw bytes, and %s needs its type: COMM_FLOAT or COMM_DOUBLE", f, need)
                    : COMM_OK;
    }
    size_t number = field->type == COMM_DOUBLE ? sizeof(double) : sizeof(float);
    if (field->component_bytes % number)
        return refuse(halo, "field %d is stored in pieces of %zu bytes, which don't hold whole numbers of %zu bytes", f,
                      field->component_bytes, number);
    if (rotated && field->site_bytes % (2 * number))
        return refuse(halo, "a phase is complex, but field %d has an odd count of numbers in its %zu bytes per site", f,
                      field->site_bytes);
    return COMM_OK;
}

/* A complex number is two in a row, and integers are only ever copied. */
static comm_type_t number_type(comm_type_t type)
{
    if (type == COMM_FLOAT || type == COMM_COMPLEX_FLOAT)
        return COMM_FLOAT;
    return type == COMM_DOUBLE || type == COMM_COMPLEX_DOUBLE ? COMM_DOUBLE : COMM_BYTE;
}

static int check_field(const comm_halo_t *halo, comm_field_t *field, int f)
{
    if (field->site_bytes == 0)
        return refuse(halo, "site_bytes of field %d is 0", f);
    COMM_TRY(check_range(halo, "type of field", f, field->type, COMM_BYTE, COMM_COMPLEX_DOUBLE));
    if (field->site_bytes % lc_type_bytes(field->type))
        return refuse(halo, "site_bytes of field %d is %zu, which isn't whole numbers of its type's %zu bytes", f,
                      field->site_bytes, lc_type_bytes(field->type));
    field->type = number_type(field->type);
    COMM_TRY(check_range(halo, "wire of field", f, field->wire, COMM_WIRE_EXACT, COMM_WIRE_FIXED16));
    COMM_TRY(check_range(halo, "storage of field", f, field->storage, COMM_LEXICAL, COMM_ONE_PARITY));
    COMM_TRY(check_range(halo, "batch of field", f, field->batch, 0, MAX_EXTENT));
    field->batch = field->batch ? field->batch : 1;
    field->component_bytes = field->component_bytes ? field->component_bytes : field->site_bytes;
    if (field->type == COMM_FLOAT && field->wire == COMM_WIRE_FLOAT)
        field->wire = COMM_WIRE_EXACT;
    if (field->site_bytes % field->component_bytes)
        return refuse(halo, "component_bytes of field %d is %zu, which doesn't divide its site_bytes, %zu", f,
                      field->component_bytes, field->site_bytes);
    if (field->storage == COMM_ONE_PARITY && halo->spec.parity == COMM_BOTH_PARITIES)
        return refuse(halo, "field %d holds one parity, but the plan's parity doesn't say which", f);
    for (int d = field->storage == COMM_LEXICAL ? halo->spec.geometry.ndim : 1; d < COMM_MAX_DIMS; d++)
        if (field->stride[d])
            return refuse(halo, "stride[%d] of field %d is set, but its storage has no such stride", d, f);
    return check_numbers(halo, field, f);
}

static int read_fields(comm_halo_t *halo, const comm_halo_options_t *options)
{
    lc_halo_spec_t *spec = &halo->spec;
    if (options->fields && (options->site_bytes || options->type))
        return refuse(halo, "both %s and fields are set", options->site_bytes ? "site_bytes" : "type");
    COMM_TRY(check_range(halo, "field_count", -1, options->field_count, 0, options->fields ? COMM_MAX_FIELDS : 1));
    spec->field_count = options->field_count ? options->field_count : 1;
    spec->fields = calloc((size_t)spec->field_count, sizeof *spec->fields);
    if (!spec->fields)
        return lc_out_of_memory(halo->comm, call);
    spec->fields[0] = (comm_field_t){.site_bytes = options->site_bytes, .type = options->type};
    for (int f = 0; f < spec->field_count; f++) {
        if (options->fields)
            COMM_TRY(lc_read_element(halo->comm, call, "fields", options->fields, f, &spec->fields[f],
                                     sizeof *spec->fields));
        COMM_TRY(check_field(halo, &spec->fields[f], f));
    }
    return COMM_OK;
}

static int read_ways(comm_halo_t *halo, const comm_halo_options_t *options)
{
    bool in_place = halo->spec.in_place = options->ghosts == COMM_GHOSTS_IN_PLACE;
    if (in_place && (options->send_buffers || options->reversible || options->device))
        return refuse(halo, "ghosts in place are read-only views of fields on the host, so %s can't be set",
                      options->device       ? "device"
                      : options->reversible ? "reversible"
                                            : "send_buffers");
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        COMM_TRY(check_range(halo, "ways", d, options->ways[d], COMM_WAY_ANY, COMM_WAY_STREAM));
        if (options->ways[d] == COMM_WAY_LEND && !in_place)
            return refuse(halo, "ways[%d] is COMM_WAY_LEND, which needs COMM_GHOSTS_IN_PLACE", d);
        halo->ways[d] = d < halo->spec.geometry.ndim ? options->ways[d] : COMM_WAY_ANY;
    }
    halo->tunes = options->tune;
    return COMM_OK;
}

static int read_modes(comm_halo_t *halo, const comm_halo_options_t *options)
{
    lc_halo_spec_t *spec = &halo->spec;
    COMM_TRY(check_range(halo, "parity", -1, options->parity, COMM_BOTH_PARITIES, COMM_ODD));
    COMM_TRY(check_range(halo, "ghosts", -1, options->ghosts, COMM_GHOSTS_ALTERNATING, COMM_GHOSTS_IN_PLACE));
    COMM_TRY(check_range(halo, "schedule", -1, options->schedule, COMM_ANY_SCHEDULE, COMM_STAGED));
    if (options->send_buffers && (options->reversible || options->ghosts == COMM_GHOSTS_BORDER))
        return refuse(halo, "a plan with send_buffers has no field, so it can't be reversible or fill a border");
    spec->parity = options->parity;
    spec->ghosts = options->ghosts;
    spec->schedule = options->schedule;
    spec->send_buffers = options->send_buffers;
    spec->device = options->device;
    COMM_TRY(check_range(halo, "nccl", -1, options->nccl, COMM_DEFAULT, COMM_OFF));
    if (options->nccl == COMM_ON && !options->device)
        return refuse(halo, "nccl is on, which needs device");
    spec->nccl =
        options->device && (options->nccl == COMM_DEFAULT ? lc_wants_nccl(halo->comm) : options->nccl == COMM_ON);
    halo->reversible = options->reversible;
    if (options->name)
        snprintf(halo->label, sizeof halo->label, "halo plan \"%.80s\"", options->name);
    else
        snprintf(halo->label, sizeof halo->label, "halo plan");
    return COMM_OK;
}

static int read_locally(comm_halo_t *halo, const comm_halo_options_t *given, comm_halo_options_t *options)
{
    lc_geometry_t *geometry = &halo->spec.geometry;
    geometry->ndim = comm_grid_ndim(halo->grid);
    for (int d = 0; d < geometry->ndim; d++) {
        geometry->ranks[d] = comm_grid_dims(halo->grid)[d];
        geometry->coords[d] = comm_grid_coords(halo->grid)[d];
        geometry->loopback[d] = lc_grid_loops_back(halo->grid, d);
    }
    if (!given)
        return refuse(halo, "options is NULL");
    COMM_TRY(lc_read_options(halo->comm, call, given, options, sizeof *options));
    COMM_TRY(read_modes(halo, options));
    COMM_TRY(read_ways(halo, options));
    COMM_TRY(read_extents(halo, options));
    COMM_TRY(read_boundaries(halo, options));
    return read_fields(halo, options);
}

static int agree_on_plan(const comm_halo_t *halo)
{
    static const char *const shift_names[] = {"boundary[0].shift", "boundary[1].shift", "boundary[2].shift",
                                              "boundary[3].shift", "boundary[4].shift", "boundary[5].shift"};
    const lc_halo_spec_t *spec = &halo->spec;
    lc_agreed_value_t terms[LC_MAX_AGREED_VALUES] = {{"field_count", -1, spec->field_count},
                                                     {"corners", -1, spec->geometry.corners},
                                                     {"parity", -1, spec->parity},
                                                     {"ghosts", -1, spec->ghosts},
                                                     {"schedule", -1, spec->schedule},
                                                     {"send_buffers", -1, spec->send_buffers},
                                                     {"reversible", -1, halo->reversible},
                                                     {"device", -1, spec->device},
                                                     {"nccl", -1, spec->nccl},
                                                     {"tune", -1, halo->tunes}};
    int count = 10;
    for (int d = 0; d < spec->geometry.ndim; d++) {
        const comm_boundary_t *boundary = &spec->geometry.boundary[d];
        int64_t bits[2];
        memcpy(bits, boundary->phase, sizeof bits);
        terms[count++] = (lc_agreed_value_t){"depth below dimension", d, spec->geometry.depths[d][0]};
        terms[count++] = (lc_agreed_value_t){"depth above dimension", d, spec->geometry.depths[d][1]};
        terms[count++] = (lc_agreed_value_t){"ways", d, halo->ways[d]};
        terms[count++] = (lc_agreed_value_t){"open", d, boundary->open};
        /* Legible terms come first, and the bits catch what they round away. */
        terms[count++] =
            (lc_agreed_value_t){"millionths in the real part of phase", d, llround(1e6 * boundary->phase[0])};
        terms[count++] =
            (lc_agreed_value_t){"millionths in the imaginary part of phase", d, llround(1e6 * boundary->phase[1])};
        terms[count++] = (lc_agreed_value_t){"bits of the real part of phase", d, bits[0]};
        terms[count++] = (lc_agreed_value_t){"bits of the imaginary part of phase", d, bits[1]};
        for (int along = 0; along < spec->geometry.ndim; along++)
            terms[count++] = (lc_agreed_value_t){shift_names[d], along, boundary->shift[along]};
    }
    return lc_agree_on(halo->comm, call, COMM_OK, terms, count);
}

static int agree_on_fields(const comm_halo_t *halo)
{
    lc_agreed_value_t terms[LC_MAX_AGREED_VALUES];
    int count = 0;
    for (int f = 0; f < halo->spec.field_count; f++) {
        const comm_field_t *field = &halo->spec.fields[f];
        terms[count++] = (lc_agreed_value_t){"site_bytes of field", f, (int64_t)field->site_bytes};
        terms[count++] = (lc_agreed_value_t){"component_bytes of field", f, (int64_t)field->component_bytes};
        terms[count++] = (lc_agreed_value_t){"type of field", f, field->type};
        terms[count++] = (lc_agreed_value_t){"wire of field", f, field->wire};
        terms[count++] = (lc_agreed_value_t){"storage of field", f, field->storage};
        terms[count++] = (lc_agreed_value_t){"batch of field", f, field->batch};
        terms[count++] = (lc_agreed_value_t){"ignores_phases of field", f, field->ignores_phases};
        if (count + FIELD_TERMS > LC_MAX_AGREED_VALUES || f == halo->spec.field_count - 1) {
            COMM_TRY(lc_agree_on(halo->comm, call, COMM_OK, terms, count));
            count = 0;
        }
    }
    return COMM_OK;
}

/* Every rank does this on the same numbers, so all come to the same end. */
static int cut_dimension(comm_halo_t *halo, int d, int *cuts, int (*locals)[COMM_MAX_DIMS])
{
    lc_geometry_t *geometry = &halo->spec.geometry;
    int coords[COMM_MAX_DIMS] = {0};
    /* Until the sums below, cuts[c + 1] is 1 more than the first rank found at coordinate c. */
    for (int rank = 0; rank < halo->comm->size; rank++) {
        COMM_TRY(comm_grid_coords_of(halo->grid, rank, coords));
        int *first = &cuts[coords[d] + 1];
        *first = *first ? *first : rank + 1;
        if (locals[rank][d] != locals[*first - 1][d])
            return lc_fail(halo->comm, COMM_ERR_MISMATCH, call,
                           "local[%d] is %d on rank %d and %d on rank %d, which both have grid coordinate %d there", d,
                           locals[*first - 1][d], *first - 1, locals[rank][d], rank, coords[d]);
    }
    for (int c = 0; c < geometry->ranks[d]; c++)
        if ((cuts[c + 1] = cuts[c] + locals[cuts[c + 1] - 1][d]) > MAX_EXTENT)
            return refuse(halo, "the global extent of dimension %d overflows the limit of %d", d, MAX_EXTENT);
    geometry->cuts[d] = cuts;
    halo->origin[d] = cuts[geometry->coords[d]];
    halo->lattice[d] = cuts[geometry->ranks[d]];
    return COMM_OK;
}

static int gather_cuts(comm_halo_t *halo)
{
    const lc_geometry_t *geometry = &halo->spec.geometry;
    int(*locals)[COMM_MAX_DIMS] = malloc((size_t)halo->comm->size * sizeof *locals);
    size_t count = COMM_MAX_DIMS;
    for (int d = 0; d < geometry->ndim; d++)
        count += (size_t)geometry->ranks[d];
    int *cuts = halo->cuts = calloc(count, sizeof *cuts);
    int status = lc_agree(halo->comm, call, locals && cuts ? COMM_OK : lc_out_of_memory(halo->comm, call));
    if (status == COMM_OK && locals && cuts) {
        status = lc_gather_all(halo->comm, call, halo->local, locals, sizeof *locals);
        for (int d = 0; d < geometry->ndim && status == COMM_OK; cuts += geometry->ranks[d++] + 1)
            status = cut_dimension(halo, d, cuts, locals);
    }
    free(locals);
    return status;
}

static int check_lattice(const comm_halo_t *halo)
{
    const lc_halo_spec_t *spec = &halo->spec;
    bool by_parity = spec->parity != COMM_BOTH_PARITIES;
    for (int f = 0; f < spec->field_count; f++)
        by_parity = by_parity || spec->fields[f].storage != COMM_LEXICAL;
    for (int d = 0; d < spec->geometry.ndim; d++) {
        const comm_boundary_t *boundary = &spec->geometry.boundary[d];
        int64_t shifts = 0;
        for (int along = 0; along < spec->geometry.ndim; along++) {
            COMM_TRY(check_range(halo, "a shift of boundary", d, boundary->shift[along], -halo->lattice[along],
                                 halo->lattice[along]));
            shifts += boundary->shift[along];
        }
        if (by_parity && !boundary->open && (halo->lattice[d] + shifts) % 2)
            return refuse(halo,
                          "even-odd needs an even global extent%s in every periodic dimension, but dimension %d "
                          "has %lld",
                          shifts ? " plus shifts" : "", d, (long long)(halo->lattice[d] + shifts));
    }
    return COMM_OK;
}

/* Peels the outer axes off one by one, so that padding in one of them can't hide an overlap further in. */
static int check_overlap(const comm_halo_t *halo, int f, const lc_box_t *box)
{
    static const char *const parts[] = {"", "one member of the batch in ", "one parity of ", "one component of "};
    comm_field_t part = halo->spec.fields[f];
    int ndim = halo->spec.geometry.ndim;
    size_t sites = 1;
    for (int d = 0; d < ndim; d++)
        sites *= (size_t)box->extent[d];
    for (int peeled = 0; peeled < 4; peeled++) {
        if (peeled == 1)
            part.batch = 1;
        else if (peeled == 2 && part.storage == COMM_EVEN_ODD)
            part.storage = COMM_ONE_PARITY;
        else if (peeled == 3)
            part.site_bytes = part.component_bytes;
        size_t bytes = lc_field_view(&part, box, ndim).bytes;
        size_t least = (part.storage == COMM_ONE_PARITY ? sites / 2 : sites) * part.site_bytes * (size_t)part.batch;
        if (bytes < least)
            return refuse(halo,
                          "sites of %sfield %d overlap: its strides, which are in bytes, span %zu, and it needs %zu",
                          parts[peeled], f, bytes, least);
    }
    return COMM_OK;
}

static int check_size(const comm_halo_t *halo, int f)
{
    const comm_field_t *field = &halo->spec.fields[f];
    int ndim = halo->spec.geometry.ndim;
    lc_box_t padded = lc_padded_box(&halo->spec.geometry), box = lc_array_box(&halo->spec);
    size_t bytes = lc_field_view(field, &box, ndim).bytes;
    if (bytes == SIZE_MAX || lc_dense_view(field, COMM_BOTH_PARITIES, &padded, ndim).bytes == SIZE_MAX)
        return refuse(halo, "the size of field %d, at %zu bytes per site, overflows the limit of 2^48 bytes", f,
                      field->site_bytes);
    return check_overlap(halo, f, &box);
}

static void choose_modes(comm_halo_t *halo)
{
    lc_halo_spec_t *spec = &halo->spec;
    spec->late_ghosts = lc_defers_delivery(halo->comm);
    if (spec->in_place)
        spec->ghosts = COMM_GHOSTS_ALTERNATING;
    if (spec->ghosts == COMM_GHOSTS_ALTERNATING && (spec->late_ghosts || halo->reversible))
        spec->ghosts = COMM_GHOSTS_FIXED;
    /* Alone in its message, a face may need no packing. With corners, the number of messages matters more. */
    if (spec->schedule == COMM_ANY_SCHEDULE)
        spec->schedule = spec->geometry.corners == 1 && spec->field_count == 1 ? COMM_DIRECT : COMM_MERGED;
}

int lc_halo_read_options(comm_grid_t *grid, const comm_halo_options_t *given, comm_halo_t *halo, int status)
{
    comm_halo_options_t options;
    if (halo)
        status = read_locally(halo, given, &options);
    if (!halo || status != COMM_OK)
        return lc_agree_on(comm_grid_comm(grid), call, status, NULL, 0);
    COMM_TRY(agree_on_plan(halo));
    COMM_TRY(agree_on_fields(halo));
    COMM_TRY(gather_cuts(halo));
    status = check_lattice(halo);
    for (int f = 0; f < halo->spec.field_count && status == COMM_OK; f++)
        status = check_size(halo, f);
    choose_modes(halo);
    return lc_agree(halo->comm, call, status);
}
