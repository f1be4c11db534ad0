#include "halo/plan/arrays.h"

lc_box_t lc_array_box(const lc_halo_spec_t *spec, int field)
{
    const lc_geometry_t *geometry = &spec->geometry;
    lc_box_t sites = spec->ghosts == COMM_GHOSTS_BORDER ? lc_padded_box(geometry) : lc_region_box(geometry, 0);
    return lc_vector_box(&spec->fields[field], spec->local, &sites, geometry->ndim);
}

comm_view_t lc_halo_field_view(const lc_halo_spec_t *spec, int field)
{
    lc_box_t box = lc_array_box(spec, field);
    return lc_array_view(&spec->fields[field], &box, spec->geometry.ndim);
}

lc_box_t lc_ghost_box(const lc_halo_spec_t *spec, int field, unsigned region)
{
    lc_box_t sites = lc_region_box(&spec->geometry, region);
    return lc_vector_box(&spec->fields[field], spec->local, &sites, spec->geometry.ndim);
}

comm_view_t lc_halo_ghost_view(const lc_halo_spec_t *spec, int field, unsigned region)
{
    lc_box_t box = lc_ghost_box(spec, field, region);
    return lc_vector_view(&spec->fields[field], spec->parity, &box, spec->geometry.ndim);
}

bool lc_region_keeps_vectors(const lc_halo_spec_t *spec, unsigned region)
{
    for (int f = 0; f < spec->field_count; f++)
        for (int d = 0; d < spec->geometry.ndim; d++)
            if (lc_region_side(region, d) && lc_simd_extent(&spec->fields[f], d) > 1)
                return false;
    return true;
}

static bool has_nodes(const comm_field_t *field, unsigned region, const int *nodes)
{
    for (int d = 0; d < COMM_MAX_DIMS; d++)
        if (lc_region_side(region, d) && lc_virtual_nodes(field, d) != (nodes[d] ? nodes[d] : 1))
            return false;
    return true;
}

bool lc_piece_has_field(const lc_piece_t *piece, const comm_field_t *field)
{
    return has_nodes(field, piece->region, piece->nodes);
}

int lc_visit_field_pieces(const lc_halo_spec_t *spec, const int *coords, unsigned region, int split,
                          int (*visit)(const lc_piece_t *piece, void *arg), void *arg)
{
    lc_geometry_t geometry = spec->geometry;
    memcpy(geometry.coords, coords, sizeof geometry.coords);
    for (int f = 0; f < spec->field_count; f++) {
        int first = 0;
        while (!has_nodes(&spec->fields[first], region, spec->fields[f].simd))
            first++;
        if (first < f)
            continue;
        memcpy(geometry.nodes, spec->fields[f].simd, sizeof geometry.nodes);
        COMM_TRY(lc_visit_pieces(&geometry, region, split, visit, arg));
    }
    return COMM_OK;
}

comm_field_t lc_field_in_message(const lc_halo_spec_t *spec, int field, const lc_piece_t *piece)
{
    comm_field_t travelling = spec->fields[field];
    /* A piece inside the block fills a virtual node's ghosts with the rank's own sites, which are never rounded. */
    if (!piece->outside)
        travelling.wire = COMM_WIRE_EXACT;
    for (int d = 0; d < spec->geometry.ndim; d++) {
        const int *cut = &spec->geometry.cuts[d][piece->receiver[d]];
        if (lc_region_side(piece->region, d) || piece->ghosts.extent[d] != cut[1] - cut[0]) {
            travelling.simd[d] = travelling.simd[d] > 0;
            travelling.simd_run = d == 0 ? travelling.simd_run > 0 : travelling.simd_run;
        }
    }
    return travelling;
}
