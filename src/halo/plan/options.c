#include "halo/plan/options.h"

#include "bootstrap/agree.h"
#include "box/geometry.h"
#include "message/deferred_delivery.h"

#include <stdio.h>
#include <stdlib.h>

static const char call[] = "comm_halo_create";

enum { FIELD_TERMS = 8 + COMM_MAX_DIMS };

typedef struct {
    comm_t *comm;
    comm_grid_t *grid;
    lc_halo_spec_t spec;
} reader_t;

#define refuse(reader, ...) lc_fail((reader)->comm, COMM_ERR_ARGUMENT, call, __VA_ARGS__)

/* Refuses an option whose value is not from `low` to `high`. The error calls the option name[index], or only `name` if
 * `index` is negative. */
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
    /* The value 1 is refused because `.corners = true` gives it, and it would mean faces only. */
    if (options->corners == 1 && geometry->ndim > 1)
        return refuse(reader, "corners is 1: leave it 0 for faces only, or give 2 or more, or COMM_ALL_CORNERS");
    geometry->corners = options->corners > geometry->ndim ? geometry->ndim : options->corners ? options->corners : 1;
    return COMM_OK;
}

static lc_field_use_t use_of(const reader_t *reader, int f)
{
    return (lc_field_use_t){reader->comm, call, f, reader->spec.geometry.ndim, reader->spec.parity};
}

static int check_field(const reader_t *reader, comm_field_t *field, int f)
{
    lc_field_use_t use = use_of(reader, f);
    COMM_TRY(lc_check_field(&use, field));
    COMM_TRY(lc_check_vectors(&use, field, reader->spec.local));
    return lc_check_numbers(&use, field, reader->spec.geometry.boundary, reader->spec.reversible);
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
    static const char *const simd_names[] = {"simd[0] of field", "simd[1] of field", "simd[2] of field",
                                             "simd[3] of field", "simd[4] of field", "simd[5] of field"};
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
        terms[count++] = (lc_agreed_value_t){"simd_run of field", f, field->simd_run};
        for (int d = 0; d < COMM_MAX_DIMS; d++)
            terms[count++] = (lc_agreed_value_t){simd_names[d], f, field->simd[d]};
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

typedef struct {
    const lc_halo_spec_t *spec;
    const comm_field_t *field;
} border_t;

/* Returns whether the plan needs the entry for `vector` in a field's table of places. A table may leave out the corners
 * of a border that the plan doesn't fill, and sites beyond an open edge. */
static bool is_used(const int *vector, const void *arg)
{
    const border_t *border = arg;
    const lc_halo_spec_t *spec = border->spec;
    unsigned region = 0;
    for (int d = 0; d < spec->geometry.ndim; d++) {
        int lanes = lc_simd_extent(border->field, d), global = spec->origin[d] + vector[d] * lanes;
        if (vector[d] < 0 || vector[d] >= spec->local[d] / lanes)
            region |= COMM_FACE(d, vector[d] < 0 ? -1 : +1);
        if (spec->geometry.boundary[d].open && border->field->simd[d] <= 1 &&
            (global < 0 || global >= spec->lattice[d]))
            return false;
    }
    return region == 0 || lc_region_exists(&spec->geometry, region);
}

static int copy_table(reader_t *reader, int f, const lc_box_t *box)
{
    lc_halo_spec_t *spec = &reader->spec;
    size_t bytes = sizeof(int);
    for (int d = 0; d < spec->geometry.ndim; d++)
        bytes *= (size_t)box->extent[d];
    spec->tables = spec->tables ? spec->tables : (int **)calloc((size_t)spec->field_count, sizeof(int *));
    if (!spec->tables || !(spec->tables[f] = malloc(bytes)))
        return lc_out_of_memory(reader->comm, call);
    spec->fields[f].places = memcpy(spec->tables[f], spec->fields[f].places, bytes);
    return COMM_OK;
}

static int check_array(reader_t *reader, int f)
{
    const lc_halo_spec_t *spec = &reader->spec;
    comm_field_t *field = &spec->fields[f];
    lc_field_use_t use = use_of(reader, f);
    lc_box_t padded = lc_padded_box(&spec->geometry), box = lc_array_box(spec, f);
    padded = lc_vector_box(field, spec->local, &padded, use.ndim);
    if (lc_vector_view(field, COMM_BOTH_PARITIES, &padded, use.ndim).bytes == SIZE_MAX)
        return refuse(reader, "the size of field %d, at %zu bytes per site, overflows the limit of 2^48 bytes", f,
                      field->site_bytes);
    COMM_TRY(lc_check_array(&use, field, &box, spec->ghosts == COMM_GHOSTS_BORDER ? is_used : NULL,
                            &(border_t){spec, field}));
    return field->places ? copy_table(reader, f, &box) : COMM_OK;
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
        status = check_array(reader, f);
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
    for (int f = 0; spec->tables && f < spec->field_count; f++)
        free(spec->tables[f]);
    free((void *)spec->tables);
    free(spec->fields);
    free(spec->cuts);
}

/* A face that is alone in its message may need no packing, so the default for one field's faces is COMM_DIRECT. With
 * corners or several fields, having few messages matters more. */
comm_schedule_t lc_halo_schedule_of(const lc_halo_spec_t *spec)
{
    if (spec->schedule != COMM_ANY_SCHEDULE)
        return spec->schedule;
    return spec->geometry.corners == 1 && spec->field_count == 1 ? COMM_DIRECT : COMM_MERGED;
}
