#include "box/field.h"

#include "box/layout.h"
#include "collective/describe.h"
#include "core/error.h"

#include <stdlib.h>

enum { MAX_BATCH = 1 << 29 };

#define refuse(use, ...) lc_fail((use)->comm, COMM_ERR_ARGUMENT, (use)->call, __VA_ARGS__)

int lc_simd_lanes(const comm_field_t *field)
{
    int lanes = 1, given = field->simd_run;
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        lanes *= lc_simd_extent(field, d);
        given |= field->simd[d];
    }
    return given ? lanes : 0;
}

/* Returns how many vectors interleave their sites along x. In a field stored by parity, the `simd_run` sites of a
 * vector are every second site, so two vectors cover the same range of x. The two have the coordinates 2k and 2k + 1,
 * so that the parity of a vector's coordinates is the parity of its sites. */
static int interleaved_runs(const comm_field_t *field)
{
    return field->storage == COMM_LEXICAL ? 1 : 2;
}

int lc_vector_at(const comm_field_t *field, int d, int local, int x, int *simd_lane)
{
    if (d == 0 && field->simd_run > 1) {
        int step = interleaved_runs(field), width = step * field->simd_run;
        int group = x / width - (x % width < 0), within = x - group * width;
        *simd_lane = within / step;
        return group * step + within % step;
    }
    int nodes = lc_virtual_nodes(field, d);
    *simd_lane = nodes == 1 || x < 0 ? 0 : x >= local ? nodes - 1 : x / (local / nodes);
    return x - *simd_lane * (local / nodes);
}

lc_box_t lc_vector_box(const comm_field_t *field, const int *local, const lc_box_t *box, int ndim)
{
    lc_box_t vectors = *box;
    for (int d = 0; d < ndim; d++) {
        int first_lane, last_lane, nodes = lc_virtual_nodes(field, d);
        int first = lc_vector_at(field, d, local[d], box->origin[d], &first_lane);
        int last = lc_vector_at(field, d, local[d], box->origin[d] + box->extent[d] - 1, &last_lane);
        if (nodes > 1 && first_lane != last_lane) {
            first = first < 0 ? first : 0;
            last = last >= local[d] / nodes ? last : local[d] / nodes - 1;
        } else if (d == 0 && field->simd_run > 1 && interleaved_runs(field) == 2) {
            first &= ~1;
            last |= 1;
        }
        vectors.origin[d] = first;
        vectors.extent[d] = last - first + 1;
        vectors.parity ^= (first ^ box->origin[d]) & 1;
    }
    return vectors;
}

static int check_member(const lc_field_use_t *use, const char *name, int value, int highest)
{
    if (value >= 0 && value <= highest)
        return COMM_OK;
    return refuse(use, "%s of field[%d] is %d, and must be from 0 to %d", name, use->index, value, highest);
}

/* Returns the type in which a field's numbers are handled. A complex number counts as two reals, and integers as raw
 * bytes. */
static comm_type_t number_type(comm_type_t type)
{
    if (type == COMM_FLOAT || type == COMM_COMPLEX_FLOAT)
        return COMM_FLOAT;
    return type == COMM_DOUBLE || type == COMM_COMPLEX_DOUBLE ? COMM_DOUBLE : COMM_BYTE;
}

static int check_simd(const lc_field_use_t *use, const comm_field_t *field)
{
    double lanes = 1;
    COMM_TRY(check_member(use, "simd_run", field->simd_run, COMM_MAX_SIMD_LANES));
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        COMM_TRY(check_member(use, "simd", field->simd[d], COMM_MAX_SIMD_LANES));
        if (d >= use->ndim && field->simd[d] > 1)
            return refuse(use, "simd[%d] of field %d is set, but the lattice has %d dimensions", d, use->index,
                          use->ndim);
        lanes *= lc_simd_extent(field, d);
    }
    if (field->simd_run && field->simd[0] > 1)
        return refuse(use, "field %d has both simd[0] and simd_run, and only one can divide x", use->index);
    if (lanes > COMM_MAX_SIMD_LANES)
        return refuse(use, "field %d has %.0f SIMD lanes, over the limit of %d", use->index, lanes,
                      COMM_MAX_SIMD_LANES);
    if (lc_simd_lanes(field) && field->type == COMM_BYTE && !field->component_bytes)
        return refuse(use, "field %d holds vectors, and needs a type or component_bytes to say what a SIMD lane holds",
                      use->index);
    if (field->simd_run > 1 && field->storage == COMM_LEXICAL && use->parity != COMM_BOTH_PARITIES)
        return refuse(use, "one parity moves, but the runs of field %d mix both: store it by parity", use->index);
    return COMM_OK;
}

static int check_strides(const lc_field_use_t *use, const comm_field_t *field)
{
    COMM_TRY(check_member(use, "place_count", field->place_count, INT32_MAX));
    if (field->place_count && !field->places)
        return refuse(use, "place_count of field %d is set, but places is NULL", use->index);
    if (field->places && field->parity_stride)
        return refuse(use, "parity_stride of field %d is set, but its places say where both parities lie", use->index);
    for (int d = field->storage == COMM_LEXICAL && !field->places ? use->ndim : 1; d < COMM_MAX_DIMS; d++)
        if (field->stride[d])
            return refuse(use, "stride[%d] of field %d is set, but its %s no such stride", d, use->index,
                          field->places ? "places have" : "storage has");
    return COMM_OK;
}

int lc_check_field(const lc_field_use_t *use, comm_field_t *field)
{
    int f = use->index;
    if (field->site_bytes == 0)
        return refuse(use, "site_bytes of field %d is 0", f);
    COMM_TRY(check_member(use, "type", (int)field->type, COMM_COMPLEX_DOUBLE));
    size_t type_bytes = lc_type_bytes(field->type);
    if (field->site_bytes % type_bytes)
        return refuse(use, "site_bytes of field %d is %zu, which isn't whole numbers of its type's %zu bytes", f,
                      field->site_bytes, type_bytes);
    COMM_TRY(check_member(use, "wire", (int)field->wire, COMM_WIRE_FIXED16));
    COMM_TRY(check_member(use, "storage", (int)field->storage, COMM_ONE_PARITY));
    COMM_TRY(check_member(use, "batch", field->batch, MAX_BATCH));
    COMM_TRY(check_simd(use, field));
    field->type = number_type(field->type);
    field->batch += !field->batch;
    if (!field->component_bytes)
        field->component_bytes = lc_simd_lanes(field) ? type_bytes : field->site_bytes;
    if (field->type == COMM_FLOAT && field->wire == COMM_WIRE_FLOAT)
        field->wire = COMM_WIRE_EXACT;
    if (field->site_bytes % field->component_bytes)
        return refuse(use, "component_bytes of field %d is %zu, which doesn't divide its site_bytes, %zu", f,
                      field->component_bytes, field->site_bytes);
    if (field->storage == COMM_ONE_PARITY && use->parity == COMM_BOTH_PARITIES)
        return refuse(use, "field %d holds one parity, but the plan's parity doesn't say which", f);
    return check_strides(use, field);
}

int lc_check_numbers(const lc_field_use_t *use, const comm_field_t *field, const comm_boundary_t *boundary,
                     bool reverses)
{
    int f = use->index;
    bool phased = false, rotated = false;
    for (int d = 0; boundary && d < COMM_MAX_DIMS && !field->ignores_phases; d++) {
        const double *phase = boundary[d].phase;
        rotated = rotated || phase[1] != 0;
        phased = phased || rotated || phase[0] != 1;
    }
    if (field->type == COMM_BYTE) {
        const char *need = phased ? "a phase" : field->wire ? "a wire format" : reverses ? "reversing" : NULL;
        return need ? refuse(use, "field %d is raw bytes, and %s needs its type: COMM_FLOAT or COMM_DOUBLE", f, need)
                    : COMM_OK;
    }
    size_t number = field->type == COMM_DOUBLE ? sizeof(double) : sizeof(float);
    if (field->component_bytes % number)
        return refuse(use, "field %d is stored in pieces of %zu bytes, which don't hold whole numbers of %zu bytes", f,
                      field->component_bytes, number);
    if (rotated && field->site_bytes % (2 * number))
        return refuse(use, "a phase is complex, but field %d has an odd count of numbers in its %zu bytes per site", f,
                      field->site_bytes);
    return COMM_OK;
}

int lc_check_vectors(const lc_field_use_t *use, const comm_field_t *field, const int *local)
{
    bool by_parity = field->storage != COMM_LEXICAL || use->parity != COMM_BOTH_PARITIES;
    int width = field->simd_run * interleaved_runs(field);
    if (field->simd_run > 1 && local[0] % width)
        return refuse(use, "simd_run of field %d is %d, so local[0] must be a multiple of %d, but it is %d", use->index,
                      field->simd_run, width, local[0]);
    for (int d = 0; d < use->ndim; d++) {
        int nodes = lc_virtual_nodes(field, d);
        if (local[d] % nodes)
            return refuse(use, "simd[%d] of field %d is %d, which doesn't divide local[%d], %d", d, use->index, nodes,
                          d, local[d]);
        if (nodes > 1 && by_parity && local[d] / nodes % 2)
            return refuse(use,
                          "the vectors of field %d mix parities: even-odd needs virtual nodes of even extent, but "
                          "local[%d] / simd[%d] is %d",
                          use->index, d, d, local[d] / nodes);
    }
    return COMM_OK;
}

/* Refuses strides that leave too little room for the sites. It checks the whole array, and then one member of the
 * batch, one parity and one component, because padding in an outer axis could hide an overlap in an inner one. */
static int check_overlap(const lc_field_use_t *use, comm_field_t part, const lc_box_t *vectors, size_t count)
{
    static const char *const parts[] = {"", "one member of the batch in ", "one parity of ", "one component of "};
    size_t lanes = lc_simd_lanes(&part) ? (size_t)lc_simd_lanes(&part) : 1;
    for (int peeled = 0; peeled < 4; peeled++) {
        if (peeled == 1)
            part.batch = 1;
        else if (peeled == 2 && part.storage == COMM_EVEN_ODD)
            part.storage = COMM_ONE_PARITY;
        else if (peeled == 3)
            part.site_bytes = part.component_bytes;
        size_t bytes = lc_array_view(&part, vectors, use->ndim).bytes;
        size_t held = part.places ? (size_t)part.place_count : part.storage == COMM_ONE_PARITY ? count / 2 : count;
        size_t least = held * lanes * part.site_bytes * (size_t)part.batch;
        if (bytes < least)
            return refuse(use,
                          "sites of %sfield %d overlap: its strides, which are in bytes, span %zu, and it needs %zu",
                          parts[peeled], use->index, bytes, least);
    }
    return COMM_OK;
}

typedef struct {
    const lc_field_use_t *use;
    const comm_field_t *field;
    const lc_box_t *vectors;
    bool (*needs)(const int *vector, const void *arg);
    const void *arg;
    uint8_t *taken; /* a bit for each place, which is set once an entry has named that place */
} table_t;

/* Checks entry `i` of a `places` table, which is for the vector at coordinates `vector`. If only one parity is
 * transferred, the entries of the opposite parity are ignored, since they often repeat the same places. */
static int check_entry(const table_t *table, int64_t i, const int *vector)
{
    const lc_field_use_t *use = table->use;
    int place = table->field->places[i], parity = table->vectors->parity;
    for (int d = 0; d < use->ndim; d++)
        parity ^= (vector[d] - table->vectors->origin[d]) & 1;
    bool moves = use->parity == COMM_BOTH_PARITIES || parity == (use->parity == COMM_ODD);
    if (!moves || (table->needs && !table->needs(vector, table->arg)))
        return COMM_OK;
    if (place < 0 || place >= table->field->place_count)
        return refuse(use, "places[%lld] of field %d is %d, and must be from 0 to %d", (long long)i, use->index, place,
                      table->field->place_count - 1);
    if (table->taken[place / 8] >> place % 8 & 1)
        return refuse(use, "places[%lld] of field %d is %d, as an earlier entry is", (long long)i, use->index, place);
    table->taken[place / 8] |= (uint8_t)(1 << place % 8);
    return COMM_OK;
}

static int check_table(table_t table, comm_field_t *field, int64_t count)
{
    int highest = 0, vector[COMM_MAX_DIMS];
    for (int64_t i = 0; i < count; i++)
        highest = field->places[i] > highest && field->places[i] < INT32_MAX ? field->places[i] : highest;
    field->place_count = field->place_count ? field->place_count : highest + 1;
    table.taken = calloc((size_t)highest / 8 + 1, 1);
    int status = table.taken ? COMM_OK : lc_out_of_memory(table.use->comm, table.use->call);
    memcpy(vector, table.vectors->origin, sizeof vector);
    for (int64_t i = 0; i < count && status == COMM_OK; i++) {
        status = check_entry(&table, i, vector);
        for (int d = 0; d < table.use->ndim && ++vector[d] == table.vectors->origin[d] + table.vectors->extent[d]; d++)
            vector[d] = table.vectors->origin[d];
    }
    free(table.taken);
    return status;
}

int lc_check_array(const lc_field_use_t *use, comm_field_t *field, const lc_box_t *vectors,
                   bool (*needs)(const int *vector, const void *arg), const void *arg)
{
    double count = 1;
    for (int d = 0; d < use->ndim; d++)
        count *= vectors->extent[d];
    if (field->places && count > INT32_MAX)
        return refuse(use, "the table of field %d would have %.0f places, over the limit of 2^31", use->index, count);
    if (field->places)
        COMM_TRY(check_table((table_t){use, field, vectors, needs, arg, NULL}, field, (int64_t)count));
    if (lc_array_view(field, vectors, use->ndim).bytes == SIZE_MAX ||
        lc_vector_view(field, COMM_BOTH_PARITIES, vectors, use->ndim).bytes == SIZE_MAX)
        return refuse(use, "the size of field %d, at %zu bytes per site, overflows the limit of 2^48 bytes", use->index,
                      field->site_bytes);
    return check_overlap(use, *field, vectors, (size_t)count);
}
