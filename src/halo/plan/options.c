#include "halo/plan/options.h"

#include "bootstrap/agree.h"
#include "box/geometry.h"
#include "collective/describe.h"
#include "message/deferred_delivery.h"

#include <stdio.h>
#include <stdlib.h>

static const char call[] = "comm_halo_create";

enum { MAX_EXTENT = 1 << 29, FIELD_TERMS = 7 };

typedef struct {
    comm_t *comm;
    comm_grid_t *grid;
    lc_halo_spec_t spec;
} reader_t;

#define refuse(reader, ...) lc_fail((reader)->comm, COMM_ERR_ARGUMENT, call, __VA_ARGS__)

/* `index` is printed after the name, unless it is negative. */
static int check_range(const reader_t *reader, const char *name, int index, int64_t value, int64_t low, int64_t high)
{
    if (value >= low && value <= high)
        return COMM_OK;
    char subscript[16] = "";
    if (index >= 0)
        snprintf(subscript, sizeof subscript, "[%d]", index);
    return refuse(reader, "%s%s is %lld, and must be from %lld to %lld", name, subscript, (long long)value,
                  (long long)low, (long long)high);
}

static int read_extents(reader_t *reader, const comm_halo_options_t *options)
{
    lc_geometry_t *geometry = &reader->spec.geometry;
    bool by_side = false;
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        const int *depths = options->depths[d];
        by_side = by_side || depths[0] || depths[1];
        if (d >= geometry->ndim && (depths[0] || depths[1]))
            return refuse(reader, "depths[%d] is set, but the grid has %d dimensions", d, geometry->ndim);
    }
    COMM_TRY(check_range(reader, "depth", -1, options->depth, 0, COMM_MAX_DEPTH));
    if (by_side && options->depth)
        return refuse(reader, "both depth and depths are set");
    for (int d = 0; d < geometry->ndim; d++) {
        for (int side = 0; side < 2; side++) {
            COMM_TRY(check_range(reader, "depths", d, options->depths[d][side], 0, COMM_MAX_DEPTH));
            geometry->depths[d][side] = by_side ? options->depths[d][side] : options->depth ? options->depth : 1;
        }
    }
    COMM_TRY(check_range(reader, "corners", -1, options->corners, 0, COMM_ALL_CORNERS));
    if (options->corners == 1 && geometry->ndim > 1) /* as `.corners = true` would be */
        return refuse(reader, "corners is 1: leave it 0 for faces only, or give 2 or more, or COMM_ALL_CORNERS");
    geometry->corners = options->corners > geometry->ndim ? geometry->ndim : options->corners ? options->corners : 1;
    return COMM_OK;
}

/* Refuses a field whose type doesn't allow the arithmetic that the plan would do on it. */
static int check_numbers(const reader_t *reader, const comm_field_t *field, int f)
{
    bool phased = false, rotated = false;
    for (int d = 0; d < reader->spec.geometry.ndim && !field->ignores_phases; d++) {
        const double *phase = reader->spec.geometry.boundary[d].phase;
        rotated = rotated || phase[1] != 0;
        phased = phased || rotated || phase[0] != 1;
    }
    if (field->type == COMM_BYTE) {
        const char *need = phased                    ? "a phase"
                           : field->wire             ? "a wire format"
                           : reader->spec.reversible ? "reversing"
                                                     : NULL;
        return need ? refuse(reader, "field %d is raw bytes, and %s needs its type: COMM_FLOAT or COMM_DOUBLE", f, need)
                    : COMM_OK;
    }
    size_t number = field->type == COMM_DOUBLE ? sizeof(double) : sizeof(float);
    if (field->component_bytes % number)
        return refuse(reader, "field %d is stored in pieces of %zu bytes, which don't hold whole numbers of %zu bytes",
                      f, field->component_bytes, number);
    if (rotated && field->site_bytes % (2 * number))
        return refuse(reader, "a phase is complex, but field %d has an odd count of numbers in its %zu bytes per site",
                      f, field->site_bytes);
    return COMM_OK;
}

/* Plans treat a complex number as two adjacent reals, and integers as raw bytes. */
static comm_type_t number_type(comm_type_t type)
{
    if (type == COMM_FLOAT || type == COMM_COMPLEX_FLOAT)
        return COMM_FLOAT;
    return type == COMM_DOUBLE || type == COMM_COMPLEX_DOUBLE ? COMM_DOUBLE : COMM_BYTE;
}

static int check_field(const reader_t *reader, comm_field_t *field, int f)
{
    if (field->site_bytes == 0)
        return refuse(reader, "site_bytes of field %d is 0", f);
    COMM_TRY(check_range(reader, "type of field", f, field->type, COMM_BYTE, COMM_COMPLEX_DOUBLE));
    if (field->site_bytes % lc_type_bytes(field->type))
        return refuse(reader, "site_bytes of field %d is %zu, which isn't whole numbers of its type's %zu bytes", f,
                      field->site_bytes, lc_type_bytes(field->type));
    field->type = number_type(field->type);
    COMM_TRY(check_range(reader, "wire of field", f, field->wire, COMM_WIRE_EXACT, COMM_WIRE_FIXED16));
    COMM_TRY(check_range(reader, "storage of field", f, field->storage, COMM_LEXICAL, COMM_ONE_PARITY));
    COMM_TRY(check_range(reader, "batch of field", f, field->batch, 0, MAX_EXTENT));
    field->batch = field->batch ? field->batch : 1;
    field->component_bytes = field->component_bytes ? field->component_bytes : field->site_bytes;
    if (field->type == COMM_FLOAT && field->wire == COMM_WIRE_FLOAT)
        field->wire = COMM_WIRE_EXACT;
    if (field->site_bytes % field->component_bytes)
        return refuse(reader, "component_bytes of field %d is %zu, which doesn't divide its site_bytes, %zu", f,
                      field->component_bytes, field->site_bytes);
    if (field->storage == COMM_ONE_PARITY && reader->spec.parity == COMM_BOTH_PARITIES)
        return refuse(reader, "field %d holds one parity, but the plan's parity doesn't say which", f);
    for (int d = field->storage == COMM_LEXICAL ? reader->spec.geometry.ndim : 1; d < COMM_MAX_DIMS; d++)
        if (field->stride[d])
            return refuse(reader, "stride[%d] of field %d is set, but its storage has no such stride", d, f);
    return check_numbers(reader, field, f);
}

static int read_fields(reader_t *reader, const comm_halo_options_t *options)
{
    lc_halo_spec_t *spec = &reader->spec;
    if (options->fields && (options->site_bytes || options->type))
        return refuse(reader, "both %s and fields are set", options->site_bytes ? "site_bytes" : "type");
    COMM_TRY(check_range(reader, "field_count", -1, options->field_count, 0, options->fields ? COMM_MAX_FIELDS : 1));
    spec->field_count = options->field_count ? options->field_count : 1;
    spec->fields = calloc((size_t)spec->field_count, sizeof *spec->fields);
    if (!spec->fields)
        return lc_out_of_memory(reader->comm, call);
    spec->fields[0] = (comm_field_t){.site_bytes = options->site_bytes, .type = options->type};
    for (int f = 0; f < spec->field_count; f++) {
        if (options->fields)
            COMM_TRY(lc_read_element(reader->comm, call, "fields", options->fields, f, &spec->fields[f],
                                     sizeof *spec->fields));
        COMM_TRY(check_field(reader, &spec->fields[f], f));
    }
    return COMM_OK;
}

static int read_ways(reader_t *reader, const comm_halo_options_t *options)
{
    bool in_place = reader->spec.in_place = options->ghosts == COMM_GHOSTS_IN_PLACE;
    if (in_place && (options->send_buffers || options->reversible || options->device))
        return refuse(reader, "ghosts in place are read-only views of fields on the host, so %s can't be set",
                      options->device       ? "device"
                      : options->reversible ? "reversible"
                                            : "send_buffers");
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        COMM_TRY(check_range(reader, "ways", d, options->ways[d], COMM_WAY_ANY, COMM_WAY_STREAM));
        if (options->ways[d] == COMM_WAY_LEND && !in_place)
            return refuse(reader, "ways[%d] is COMM_WAY_LEND, which needs COMM_GHOSTS_IN_PLACE", d);
        reader->spec.ways[d] = d < reader->spec.geometry.ndim ? options->ways[d] : COMM_WAY_ANY;
    }
    reader->spec.tune = options->tune;
    return COMM_OK;
}

static int read_modes(reader_t *reader, const comm_halo_options_t *options)
{
    lc_halo_spec_t *spec = &reader->spec;
    COMM_TRY(check_range(reader, "parity", -1, options->parity, COMM_BOTH_PARITIES, COMM_ODD));
    COMM_TRY(check_range(reader, "ghosts", -1, options->ghosts, COMM_GHOSTS_ALTERNATING, COMM_GHOSTS_IN_PLACE));
    COMM_TRY(check_range(reader, "schedule", -1, options->schedule, COMM_ANY_SCHEDULE, COMM_HOST_MERGED));
    if (options->send_buffers && (options->reversible || options->ghosts == COMM_GHOSTS_BORDER))
        return refuse(reader, "a plan with send_buffers has no field, so it can't be reversible or fill a border");
    spec->parity = options->parity;
    spec->ghosts = options->ghosts;
    spec->schedule = options->schedule;
    spec->send_buffers = options->send_buffers;
    spec->device = options->device;
    COMM_TRY(check_range(reader, "nccl", -1, options->nccl, COMM_DEFAULT, COMM_OFF));
    if (options->nccl == COMM_ON && !options->device)
        return refuse(reader, "nccl is on, which needs device");
    spec->nccl =
        options->device && (options->nccl == COMM_DEFAULT ? lc_wants_nccl(reader->comm) : options->nccl == COMM_ON);
    reader->spec.reversible = options->reversible;
    if (options->name)
        snprintf(reader->spec.label, sizeof reader->spec.label, "halo plan \"%.80s\"", options->name);
    else
        snprintf(reader->spec.label, sizeof reader->spec.label, "halo plan");
    return COMM_OK;
}

static int read_locally(reader_t *reader, const comm_halo_options_t *given, comm_halo_options_t *options)
{
    if (!given)
        return refuse(reader, "options is NULL");
    COMM_TRY(lc_read_options(reader->comm, call, given, options, sizeof *options));
    COMM_TRY(lc_read_geometry(reader->grid, call, options->local, options->boundary, &reader->spec.geometry,
                              reader->spec.local));
    COMM_TRY(read_modes(reader, options));
    COMM_TRY(read_ways(reader, options));
    COMM_TRY(read_extents(reader, options));
    return read_fields(reader, options);
}

static int agree_on_plan(const reader_t *reader)
{
    const lc_halo_spec_t *spec = &reader->spec;
    lc_agreed_value_t terms[LC_MAX_AGREED_VALUES] = {{"field_count", -1, spec->field_count},
                                                     {"corners", -1, spec->geometry.corners},
                                                     {"parity", -1, spec->parity},
                                                     {"ghosts", -1, spec->ghosts},
                                                     {"schedule", -1, spec->schedule},
                                                     {"send_buffers", -1, spec->send_buffers},
                                                     {"reversible", -1, reader->spec.reversible},
                                                     {"device", -1, spec->device},
                                                     {"nccl", -1, spec->nccl},
                                                     {"tune", -1, reader->spec.tune}};
    int count = 10;
    for (int d = 0; d < spec->geometry.ndim; d++) {
        terms[count++] = (lc_agreed_value_t){"depth below dimension", d, spec->geometry.depths[d][0]};
        terms[count++] = (lc_agreed_value_t){"depth above dimension", d, spec->geometry.depths[d][1]};
        terms[count++] = (lc_agreed_value_t){"ways", d, reader->spec.ways[d]};
    }
    return lc_agree_on(reader->comm, call, COMM_OK, terms, count);
}

static int agree_on_fields(const reader_t *reader)
{
    lc_agreed_value_t terms[LC_MAX_AGREED_VALUES];
    int count = 0;
    for (int f = 0; f < reader->spec.field_count; f++) {
        const comm_field_t *field = &reader->spec.fields[f];
        terms[count++] = (lc_agreed_value_t){"site_bytes of field", f, (int64_t)field->site_bytes};
        terms[count++] = (lc_agreed_value_t){"component_bytes of field", f, (int64_t)field->component_bytes};
        terms[count++] = (lc_agreed_value_t){"type of field", f, field->type};
        terms[count++] = (lc_agreed_value_t){"wire of field", f, field->wire};
        terms[count++] = (lc_agreed_value_t){"storage of field", f, field->storage};
        terms[count++] = (lc_agreed_value_t){"batch of field", f, field->batch};
        terms[count++] = (lc_agreed_value_t){"ignores_phases of field", f, field->ignores_phases};
        if (count + FIELD_TERMS > LC_MAX_AGREED_VALUES || f == reader->spec.field_count - 1) {
            COMM_TRY(lc_agree_on(reader->comm, call, COMM_OK, terms, count));
            count = 0;
        }
    }
    return COMM_OK;
}

static int find_cuts(reader_t *reader)
{
    lc_halo_spec_t *spec = &reader->spec;
    COMM_TRY(lc_agree_on_geometry(reader->comm, call, spec->local, &spec->geometry, &spec->cuts));
    for (int d = 0; d < spec->geometry.ndim; d++) {
        spec->origin[d] = spec->geometry.cuts[d][spec->geometry.coords[d]];
        spec->lattice[d] = lc_global_extent(&spec->geometry, d);
    }
    return COMM_OK;
}

static int check_lattice(const reader_t *reader)
{
    const lc_halo_spec_t *spec = &reader->spec;
    bool by_parity = spec->parity != COMM_BOTH_PARITIES;
    for (int f = 0; f < spec->field_count; f++)
        by_parity = by_parity || spec->fields[f].storage != COMM_LEXICAL;
    return by_parity ? lc_check_parity_is_periodic(reader->comm, call, &spec->geometry) : COMM_OK;
}

/* Refuses strides that leave too little room for the sites. It checks the whole array, and then one member of the
 * batch, one parity and one component, because padding in an outer axis could hide an overlap in an inner one. */
static int check_overlap(const reader_t *reader, int f, const lc_box_t *box)
{
    static const char *const parts[] = {"", "one member of the batch in ", "one parity of ", "one component of "};
    comm_field_t part = reader->spec.fields[f];
    int ndim = reader->spec.geometry.ndim;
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
            return refuse(reader,
                          "sites of %sfield %d overlap: its strides, which are in bytes, span %zu, and it needs %zu",
                          parts[peeled], f, bytes, least);
    }
    return COMM_OK;
}

static int check_size(const reader_t *reader, int f)
{
    const comm_field_t *field = &reader->spec.fields[f];
    int ndim = reader->spec.geometry.ndim;
    lc_box_t padded = lc_padded_box(&reader->spec.geometry), box = lc_array_box(&reader->spec);
    size_t bytes = lc_field_view(field, &box, ndim).bytes;
    if (bytes == SIZE_MAX || lc_dense_view(field, COMM_BOTH_PARITIES, &padded, ndim).bytes == SIZE_MAX)
        return refuse(reader, "the size of field %d, at %zu bytes per site, overflows the limit of 2^48 bytes", f,
                      field->site_bytes);
    return check_overlap(reader, f, &box);
}

static void choose_ghosts(const comm_t *comm, lc_halo_spec_t *spec)
{
    spec->defers_ghosts = lc_defers_delivery(comm);
    if (spec->in_place)
        spec->ghosts = COMM_GHOSTS_ALTERNATING;
    if (spec->ghosts == COMM_GHOSTS_ALTERNATING && spec->reversible)
        spec->ghosts = COMM_GHOSTS_FIXED;
    /* On a GPU, fixed ghosts come with fixed send buffers, whose addresses a CUDA graph may hold. */
    spec->moves_send_buffers = spec->send_buffers && (!spec->device || spec->ghosts == COMM_GHOSTS_ALTERNATING);
}

static int read_all(reader_t *reader, const comm_halo_options_t *given, int status)
{
    comm_halo_options_t options;
    if (status == COMM_OK)
        status = read_locally(reader, given, &options);
    if (status != COMM_OK)
        return lc_agree_on(reader->comm, call, status, NULL, 0);
    COMM_TRY(agree_on_plan(reader));
    COMM_TRY(agree_on_fields(reader));
    COMM_TRY(find_cuts(reader));
    status = check_lattice(reader);
    for (int f = 0; f < reader->spec.field_count && status == COMM_OK; f++)
        status = check_size(reader, f);
    choose_ghosts(reader->comm, &reader->spec);
    return lc_agree(reader->comm, call, status);
}

int lc_halo_read_options(comm_grid_t *grid, const comm_halo_options_t *given, int status, lc_halo_spec_t *spec)
{
    reader_t reader = {.comm = comm_grid_comm(grid), .grid = grid};
    status = read_all(&reader, given, status);
    *spec = reader.spec;
    return status;
}

void lc_halo_spec_free(lc_halo_spec_t *spec)
{
    free(spec->fields);
    free(spec->cuts);
}

/* A face that is alone in its message may need no packing. With corners or several fields, having few messages
 * matters more. */
comm_schedule_t lc_halo_schedule_of(const lc_halo_spec_t *spec)
{
    if (spec->schedule != COMM_ANY_SCHEDULE)
        return spec->schedule;
    return spec->geometry.corners == 1 && spec->field_count == 1 ? COMM_DIRECT : COMM_MERGED;
}
