/* Moving whole fields. Each declaration is collective, so a rank that refuses its arrays still makes the call. */
#include "binding.h"

#include <stdlib.h>

/* Clears a handle, and returns where its request goes. */
static comm_request_t **result(lc_request_handle_t *request)
{
    if (!request)
        return NULL;
    *request = (lc_request_handle_t){0};
    return &request->ptr;
}

/* In a double, which can't overflow. */
static double volume(const int *extents, int ndim)
{
    double sites = 1;
    for (int d = 0; d < ndim; d++)
        sites *= extents[d];
    return sites;
}

/* The sites of this rank's block, or 0 if there is none, which the C call then reports. */
static double block_volume(const comm_grid_t *grid, const int *lattice)
{
    int local[COMM_MAX_DIMS];
    if (comm_grid_block(grid, lattice, comm_rank(comm_grid_comm(grid)), NULL, local) != COMM_OK)
        return 0;
    return volume(local, comm_grid_ndim(grid));
}

/* A layout with padding needs more than this asks for. */
static int check_sites(const comm_t *comm, const char *call, const char *name, const lc_array_t *array, double sites,
                       const comm_field_t *layout)
{
    double bytes = sites * (double)layout->site_bytes * (layout->batch > 1 ? layout->batch : 1);
    if (layout->storage == COMM_ONE_PARITY)
        bytes = sites > 1 ? bytes / sites * (sites - 1) / 2 : 0;
    if (layout->places)
        bytes = 0; /* a table may leave sites out */
    COMM_TRY(lc_fortran_check_field(comm, call, name, array, bytes > 0 && bytes < 0x1p62 ? (size_t)bytes : 0));
    return lc_fortran_check_precision(comm, call, name, array->type, layout->type);
}

static int describe_piece(const CFI_cdesc_t *array, const CFI_cdesc_t *origin, comm_piece_t *piece)
{
    const char *call = "comm_piece";
    int ndim = (int)lc_fortran_length(origin), inner = array->rank - ndim;
    if (ndim < 1 || ndim > COMM_MAX_DIMS || inner < 0)
        return lc_fortran_refuse(NULL, call, "origin has length %d, for an array of rank %d", ndim, array->rank);
    lc_array_t whole = lc_fortran_array(array);
    if (whole.form == LC_ASSUMED_SIZE)
        return lc_fortran_check_blocks(NULL, call, "array", &whole);
    COMM_TRY(lc_fortran_take_list(NULL, call, "origin", origin, ndim, piece->origin));
    if (!whole.buffer.block)
        return COMM_OK;
    ptrdiff_t site_bytes = (ptrdiff_t)array->elem_len;
    for (int d = 0; d < inner; site_bytes *= array->dim[d++].extent)
        if (array->dim[d].extent > 1 && array->dim[d].sm != site_bytes)
            return lc_fortran_refuse(NULL, call, "array is a section whose sites aren't contiguous");
    piece->base = array->base_addr;
    for (int d = 0; d < ndim; d++) {
        piece->extent[d] = (int)array->dim[inner + d].extent;
        piece->stride[d] = array->dim[inner + d].sm;
    }
    return COMM_OK;
}

comm_piece_t lc_fortran_piece(CFI_cdesc_t *array, CFI_cdesc_t *origin, int *ierr, const int *field)
{
    comm_piece_t piece = COMM_PIECE(.field = lc_fortran_or_zero(field));
    int status = describe_piece(array, origin, &piece);
    lc_fortran_finish(status, ierr);
    return status == COMM_OK ? piece : (comm_piece_t){0}; /* with no size, it fails a declaration */
}

/* Gives the addresses of a list of arrays, in memory that the caller frees whatever the status. */
static int read_fields(const comm_t *comm, const char *call, const char *name, const CFI_cdesc_t *list, double sites,
                       size_t site_bytes, void ***bases)
{
    *bases = calloc((size_t)lc_fortran_length(list) + 1, sizeof **bases);
    if (!*bases)
        return comm_fail(COMM_ERR_MEMORY, "%s: no memory for a list of fields", call);
    for (ptrdiff_t i = 0; i < lc_fortran_length(list); i++) {
        const lc_array_t *array = lc_fortran_entry(list, i);
        COMM_TRY(check_sites(comm, call, name, array, sites, &COMM_FIELD(.site_bytes = site_bytes)));
        (*bases)[i] = array->buffer.base;
    }
    return COMM_OK;
}

static int read_split(comm_grid_t *grid, comm_grid_t *sub_grid, const int *lattice, size_t site_bytes,
                      const CFI_cdesc_t *fields, const lc_array_t *sub_field, void ***bases)
{
    const char *call = "comm_declare_split_fields";
    comm_t *comm = comm_grid_comm(grid);
    int count = comm_size(comm) / comm_size(comm_grid_comm(sub_grid));
    if (grid && sub_grid && lc_fortran_length(fields) != count)
        return lc_fortran_refuse(comm, call, "fields has length %td; expected %d", lc_fortran_length(fields), count);
    COMM_TRY(read_fields(comm, call, "an entry of fields", fields, block_volume(grid, lattice), site_bytes, bases));
    return check_sites(comm, call, "sub_field", sub_field, block_volume(sub_grid, lattice),
                       &COMM_FIELD(.site_bytes = site_bytes));
}

void lc_fortran_declare_split_fields(comm_grid_t **grid, comm_grid_t **sub_grid, int site_bytes, CFI_cdesc_t *fields,
                                     CFI_cdesc_t *sub_field, lc_request_handle_t *forward, lc_request_handle_t *back,
                                     int *ierr, CFI_cdesc_t *lattice)
{
    int given[COMM_MAX_DIMS] = {0};
    const int *sites = lattice ? given : NULL;
    void **bases = NULL;
    lc_array_t array = lc_fortran_array(sub_field);
    int status = lc_fortran_take_list(comm_grid_comm(*grid), "comm_declare_split_fields", "lattice", lattice,
                                      comm_grid_ndim(*grid), given);
    if (status == COMM_OK)
        status = read_split(*grid, *sub_grid, sites, (size_t)site_bytes, fields, &array, &bases);
    lc_refusal_t refusal = lc_fortran_keep(status);
    status = comm_declare_split_fields(*grid, *sub_grid, sites, (size_t)site_bytes, status == COMM_OK ? bases : NULL,
                                       array.buffer.base, result(forward), result(back));
    free(bases);
    lc_fortran_finish_kept(&refusal, status, ierr);
}

void lc_fortran_declare_gather_field(comm_grid_t **grid, int site_bytes, CFI_cdesc_t *field, int root,
                                     CFI_cdesc_t *whole, lc_request_handle_t *forward, lc_request_handle_t *back,
                                     int *ierr, CFI_cdesc_t *lattice)
{
    const char *call = "comm_declare_gather_field";
    comm_t *comm = comm_grid_comm(*grid);
    int given[COMM_MAX_DIMS] = {0}, ndim = comm_grid_ndim(*grid);
    const int *sites = lattice ? given : comm_grid_lattice(*grid);
    const comm_field_t layout = COMM_FIELD(.site_bytes = (size_t)site_bytes);
    lc_array_t part = lc_fortran_array(field), all = lc_fortran_array(whole);
    int status = lc_fortran_take_list(comm, call, "lattice", lattice, ndim, given);
    if (status == COMM_OK)
        status = check_sites(comm, call, "field", &part, block_volume(*grid, sites), &layout);
    if (status == COMM_OK && sites && comm_rank(comm) == root)
        status = check_sites(comm, call, "whole", &all, volume(sites, ndim), &layout);
    lc_refusal_t refusal = lc_fortran_keep(status);
    status = comm_declare_gather_field(*grid, sites, status == COMM_OK ? layout.site_bytes : 0, part.buffer.base, root,
                                       all.buffer.base, result(forward), result(back));
    lc_fortran_finish_kept(&refusal, status, ierr);
}

/* What a shift and a gather by a list have in common. */
typedef struct {
    const char *call;
    comm_grid_t *grid;
    const CFI_cdesc_t *from, *to, *local, *boundary;
    const comm_field_t *layout, *to_layout;
    comm_field_t plain; /* stands in for an absent layout */
    double to_sites;    /* negative if `to` has this rank's sites */
} ends_t;

static int read_ends(const ends_t *ends, int *local, comm_boundary_t *boundary)
{
    comm_t *comm = comm_grid_comm(ends->grid);
    int ndim = comm_grid_ndim(ends->grid);
    COMM_TRY(lc_fortran_take_list(comm, ends->call, "local", ends->local, ndim, local));
    COMM_TRY(lc_fortran_take_list(comm, ends->call, "boundary", ends->boundary, ndim, boundary));
    double sites = ends->local ? volume(local, ndim) : block_volume(ends->grid, NULL);
    const comm_field_t *layout = ends->layout ? ends->layout : &ends->plain;
    lc_array_t from = lc_fortran_array(ends->from), to = lc_fortran_array(ends->to);
    COMM_TRY(check_sites(comm, ends->call, "from", &from, sites, layout));
    comm_field_t to_layout = ends->to_layout ? *ends->to_layout : *layout;
    to_layout.site_bytes = layout->site_bytes; /* the two ends agree on these, so the second may leave them 0 */
    to_layout.batch = layout->batch;
    to_layout.type = layout->type;
    return check_sites(comm, ends->call, "to", &to, ends->to_sites < 0 ? sites : ends->to_sites, &to_layout);
}

void lc_fortran_declare_shift(comm_grid_t **grid, CFI_cdesc_t *displacement, CFI_cdesc_t *from, CFI_cdesc_t *to,
                              lc_request_handle_t *forward, lc_request_handle_t *back, int *ierr, const int *site_bytes,
                              const int *type, CFI_cdesc_t *local, const int *parity, const comm_field_t *layout,
                              const comm_field_t *to_layout, CFI_cdesc_t *boundary)
{
    comm_shift_options_t options =
        COMM_SHIFT(.site_bytes = (size_t)lc_fortran_or_zero(site_bytes), .type = lc_fortran_or_zero(type),
                   .parity = lc_fortran_or_zero(parity), .layout = layout, .to_layout = to_layout);
    ends_t ends = {"comm_declare_shift",
                   *grid,
                   from,
                   to,
                   local,
                   boundary,
                   layout,
                   to_layout,
                   COMM_FIELD(.site_bytes = options.site_bytes, .type = options.type),
                   -1};
    int status = lc_fortran_take_list(comm_grid_comm(*grid), ends.call, "displacement", displacement,
                                      comm_grid_ndim(*grid), options.displacement);
    lc_refusal_t refusal =
        lc_fortran_keep(status == COMM_OK ? read_ends(&ends, options.local, options.boundary) : status);
    status = comm_declare_shift(*grid, refusal.status == COMM_OK ? &options : NULL, from->base_addr, to->base_addr,
                                result(forward), result(back));
    lc_fortran_finish_kept(&refusal, status, ierr);
}

static int check_site_list(const ends_t *ends, const CFI_cdesc_t *sites)
{
    comm_t *comm = comm_grid_comm(ends->grid);
    lc_array_t list = lc_fortran_array(sites);
    if (comm && sites->dim[0].extent != comm_grid_ndim(ends->grid))
        return lc_fortran_refuse(comm, ends->call, "the first dimension of sites has length %td; expected %d",
                                 sites->dim[0].extent, comm_grid_ndim(ends->grid));
    return list.buffer.block ? lc_fortran_check_contiguous(comm, ends->call, "sites", &list) : COMM_OK;
}

void lc_fortran_declare_gather_sites(comm_grid_t **grid, CFI_cdesc_t *sites, CFI_cdesc_t *from, CFI_cdesc_t *to,
                                     lc_request_handle_t *forward, lc_request_handle_t *back, int *ierr,
                                     const int *site_bytes, const int *type, CFI_cdesc_t *local, const int *parity,
                                     const comm_field_t *layout, const comm_field_t *to_layout, CFI_cdesc_t *boundary)
{
    comm_gather_sites_options_t options =
        COMM_GATHER_SITES(.sites = sites->base_addr, .count = sites->dim[1].extent > 0 ? (int)sites->dim[1].extent : 0,
                          .site_bytes = (size_t)lc_fortran_or_zero(site_bytes), .type = lc_fortran_or_zero(type),
                          .parity = lc_fortran_or_zero(parity), .layout = layout, .to_layout = to_layout);
    ends_t ends = {"comm_declare_gather_sites",
                   *grid,
                   from,
                   to,
                   local,
                   boundary,
                   layout,
                   to_layout,
                   COMM_FIELD(.site_bytes = options.site_bytes, .type = options.type),
                   options.count};
    int status = check_site_list(&ends, sites);
    lc_refusal_t refusal =
        lc_fortran_keep(status == COMM_OK ? read_ends(&ends, options.local, options.boundary) : status);
    status = comm_declare_gather_sites(*grid, refusal.status == COMM_OK ? &options : NULL, from->base_addr,
                                       to->base_addr, result(forward), result(back));
    lc_fortran_finish_kept(&refusal, status, ierr);
}

void lc_fortran_request_rebind_fields(lc_request_handle_t *request, int *ierr, CFI_cdesc_t *from, CFI_cdesc_t *to)
{
    const char *call = "comm_request_rebind_fields";
    void **sources = NULL, **destinations = NULL;
    int status = read_fields(NULL, call, "an entry of from", from, 0, 0, &sources);
    if (status == COMM_OK)
        status = read_fields(NULL, call, "an entry of to", to, 0, 0, &destinations);
    if (status == COMM_OK)
        status = comm_request_rebind_fields(request->ptr, sources, (int)lc_fortran_length(from), destinations,
                                            (int)lc_fortran_length(to));
    free(sources);
    free(destinations);
    lc_fortran_finish(status, ierr);
}
