/* A shift of a whole field by one site, along the dimension that is split over two ranks. Two arrays take turns as the
 * source, so each shift reads what the last one wrote. */
#include "exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_QUICK = 8 };

/* A field is `rows` rows, each of `local` slices along the shifted dimension. */
typedef struct {
    const bench_t *bench;
    size_t rows, slice_bytes, row_bytes;
    char *arrays[2];
    int source; /* the index of the array that the next shift reads */
    comm_request_t *request;
    char *outgoing, *incoming;             /* faces packed by hand */
    MPI_Request packed[2][2], typed[2][2]; /* for each value of `source`, a receive and a send */
    MPI_Datatype face;
} shift_t;

static char *last_slice(const shift_t *shift, int array)
{
    return shift->arrays[array] + shift->row_bytes - shift->slice_bytes;
}

static void copy_rows(const shift_t *shift, char *to, size_t to_stride, const char *from, size_t from_stride,
                      size_t bytes)
{
    for (size_t row = 0; row < shift->rows; row++)
        memcpy(to + row * to_stride, from + row * from_stride, bytes);
}

static void copy_inner_slices(const shift_t *shift)
{
    copy_rows(shift, shift->arrays[!shift->source], shift->row_bytes, shift->arrays[shift->source] + shift->slice_bytes,
              shift->row_bytes, shift->row_bytes - shift->slice_bytes);
}

static void move_by_latcomm(shift_t *shift)
{
    void *from = shift->arrays[shift->source], *to = shift->arrays[!shift->source];
    must(shift->bench, comm_request_rebind_fields(shift->request, &from, 1, &to, 1));
    must(shift->bench, comm_start(shift->request));
    must(shift->bench, comm_wait(shift->request));
}

/* Shifts with MPI, packing the face by hand. A contiguous face needs no packing, and is sent and received where it
 * lies. */
static void move_packed(shift_t *shift)
{
    MPI_Status statuses[2];
    size_t slice = shift->slice_bytes;
    if (shift->rows > 1)
        copy_rows(shift, shift->outgoing, slice, shift->arrays[shift->source], shift->row_bytes, slice);
    MPI_Startall(2, shift->packed[shift->source]);
    copy_inner_slices(shift);
    MPI_Waitall(2, shift->packed[shift->source], statuses);
    if (shift->rows > 1)
        copy_rows(shift, last_slice(shift, !shift->source), shift->row_bytes, shift->incoming, slice, slice);
}

static void move_typed(shift_t *shift)
{
    MPI_Status statuses[2];
    MPI_Startall(2, shift->typed[shift->source]);
    copy_inner_slices(shift);
    MPI_Waitall(2, shift->typed[shift->source], statuses);
}

/* Writes the face that leaves the rank, and checks the one that arrives. */
static void step(shift_t *shift, uint64_t stamp, void (*move)(shift_t *))
{
    const bench_t *bench = shift->bench;
    /* A slice may not start on a cache line. The words that are written and read are counted from the start of each
     * slice, so they are the same ones at both ends. */
    size_t lines = (shift->slice_bytes + CACHE_LINE - 1) / CACHE_LINE;
    for (size_t row = 0; row < shift->rows; row++)
        write_lines(shift->arrays[shift->source] + row * shift->row_bytes, shift->slice_bytes,
                    2 * stamp + (uint64_t)bench->rank);
    move(shift);
    shift->source = !shift->source;
    if (sum_runs(last_slice(shift, shift->source), shift->rows, shift->row_bytes, shift->slice_bytes) !=
        shift->rows * lines * (2 * stamp + (uint64_t)!bench->rank))
        bench_fail(bench, "a face arrived stale or wrong");
}

static void latcomm_step(void *shift, uint64_t stamp)
{
    step(shift, stamp, move_by_latcomm);
}

static void packed_step(void *shift, uint64_t stamp)
{
    step(shift, stamp, move_packed);
}

static void typed_step(void *shift, uint64_t stamp)
{
    step(shift, stamp, move_typed);
}

/* The timed steps look only at faces. This checks every word of one shift. */
static void check_whole_field(shift_t *shift, void (*move)(shift_t *))
{
    size_t row = shift->row_bytes / sizeof(uint64_t), slice = shift->slice_bytes / sizeof(uint64_t);
    uint64_t *from = (void *)shift->arrays[shift->source], *to = (void *)shift->arrays[!shift->source];
    uint64_t rank = (uint64_t)shift->bench->rank;
    for (size_t i = 0; i < shift->rows * row; i++) {
        from[i] = 2 * i + rank;
        to[i] = UINT64_MAX;
    }
    move(shift);
    for (size_t i = 0; i < shift->rows * row; i++)
        if (to[i] != (i % row + slice < row ? 2 * (i + slice) + rank : 2 * (i + slice - row) + !rank))
            bench_fail(shift->bench, "word %zu of a shifted field is wrong", i);
}

static void declare_by_mpi(shift_t *shift)
{
    int peer = !shift->bench->rank, bytes = (int)(shift->rows * shift->slice_bytes);
    MPI_Type_vector((int)shift->rows, (int)shift->slice_bytes, (int)shift->row_bytes, MPI_BYTE, &shift->face);
    MPI_Type_commit(&shift->face);
    for (int source = 0; source < 2; source++) {
        char *first = shift->arrays[source], *last = last_slice(shift, !source);
        MPI_Request *packed = shift->packed[source], *typed = shift->typed[source];
        MPI_Recv_init(shift->rows > 1 ? shift->incoming : last, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &packed[0]);
        MPI_Send_init(shift->rows > 1 ? shift->outgoing : first, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &packed[1]);
        MPI_Recv_init(last, 1, shift->face, peer, 1, MPI_COMM_WORLD, &typed[0]);
        MPI_Send_init(first, 1, shift->face, peer, 1, MPI_COMM_WORLD, &typed[1]);
    }
}

static void free_shift(shift_t *shift)
{
    must(shift->bench, comm_request_free(shift->request));
    for (int i = 0; i < 4; i++) {
        MPI_Request_free(&shift->packed[i / 2][i % 2]);
        MPI_Request_free(&shift->typed[i / 2][i % 2]);
    }
    MPI_Type_free(&shift->face);
    free(shift->arrays[0]);
    free(shift->arrays[1]);
    free(shift->outgoing);
    free(shift->incoming);
}

static void time_shift(bench_t *bench, int local, int dim)
{
    static const way_t ways[] = {{"latcomm", OURS, latcomm_step},
                                 {"mpi_pack", BASELINE, packed_step},
                                 {"mpi_vector", BASELINE, typed_step},
                                 {0}};
    shift_t shift = {.bench = bench, .rows = 1, .slice_bytes = HALF_SPINOR_BYTES};
    comm_grid_options_t shape = COMM_GRID(.ndim = NDIM);
    comm_shift_options_t options = COMM_SHIFT(.site_bytes = HALF_SPINOR_BYTES);
    for (int d = 0; d < NDIM; d++) {
        shape.dims[d] = d == dim ? 2 : 1;
        options.local[d] = local;
        options.displacement[d] = d == dim;
        shift.slice_bytes *= d < dim ? (size_t)local : 1;
        shift.rows *= d > dim ? (size_t)local : 1;
    }
    shift.row_bytes = shift.slice_bytes * (size_t)local;
    size_t face_bytes = shift.rows * shift.slice_bytes;
    shift.arrays[0] = bench_allocate(bench, shift.rows * shift.row_bytes);
    shift.arrays[1] = bench_allocate(bench, shift.rows * shift.row_bytes);
    shift.outgoing = bench_allocate(bench, face_bytes);
    shift.incoming = bench_allocate(bench, face_bytes);
    comm_grid_t *grid = NULL;
    must(bench, comm_grid_create(bench->comm, &shape, &grid));
    must(bench, comm_declare_shift(grid, &options, shift.arrays[0], shift.arrays[1], &shift.request, NULL));
    must(bench, comm_grid_free(grid));
    declare_by_mpi(&shift);
    check_whole_field(&shift, move_by_latcomm);
    check_whole_field(&shift, move_packed);
    check_whole_field(&shift, move_typed);
    char title[32];
    snprintf(title, sizeof title, "%d^4 %c", local, "xyzt"[dim]);
    compare_ways(bench, title, face_bytes, ways, &shift);
    free_shift(&shift);
}

void bench_shift(bench_t *bench)
{
    for (int local = 8; local <= (bench->quick ? LARGEST_QUICK : 16); local *= 2)
        for (int dim = 0; dim < NDIM; dim++)
            time_shift(bench, local, dim);
}
