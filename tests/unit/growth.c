/* Programs that were compiled against older and newer headers. */
#include "comm_backend.h"
#include "comm_cuda.h"
#include "traffic.h"

#include <criterion/criterion.h>

static comm_t *comm;
static comm_grid_t *grid;

static void ignore(const char *line, void *arg)
{
    (void)line, (void)arg;
}

static void start(void)
{
    OK(comm_init(NULL, NULL, &COMM_OPTIONS(.backend = comm_backend_single(), .stats = COMM_ON, .log = ignore), &comm));
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
}

static void end(void)
{
    OK(comm_grid_free(grid));
    OK(comm_finalize(comm));
}

TestSuite(growth, .init = start, .fini = end, .timeout = 100);

/* Hands `use` an array of `count` structs, each cut or padded with zeros to `size` bytes and then followed by ones. */
static int use_resized(int (*use)(const void *), const void *structs, int count, size_t size, char last_new_byte)
{
    static _Alignas(max_align_t) char bytes[4096];
    size_t own = *(const size_t *)structs;
    memset(bytes, 0xff, sizeof bytes);
    for (size_t i = 0; i < (size_t)count; i++) {
        char *copy = memset(bytes + i * size, 0, size);
        memcpy(copy, (const char *)structs + i * own, size < own ? size : own);
        memcpy(copy, &size, sizeof size);
        if (size > own)
            copy[size - 1] = last_new_byte;
    }
    return use(bytes);
}

/* `needed` is where the members that `structs` sets end. */
static void check_sizes(int (*use)(const void *), const void *structs, int count, size_t needed)
{
    size_t own = *(const size_t *)structs, older = (needed + 7) / 8 * 8;
    cr_assert_lt(older, own);
    OK(use_resized(use, structs, count, older, 0));
    OK(use_resized(use, structs, count, own + 8, 0));
    FAILS(use_resized(use, structs, count, own + 8, 1), COMM_ERR_UNSUPPORTED, "older library");
    FAILS(use_resized(use, structs, count, own + 1, 0), COMM_ERR_ARGUMENT, "size member");
    FAILS(use_resized(use, structs, count, 0, 0), COMM_ERR_ARGUMENT, "size member");
}

static int use_options(const void *options)
{
    comm_t *made;
    COMM_TRY(comm_init(NULL, NULL, options, &made));
    return comm_finalize(made);
}

static int use_grid(const void *options)
{
    comm_grid_t *made;
    COMM_TRY(comm_grid_create(comm, options, &made));
    return comm_grid_free(made);
}

static int use_collective(const void *what)
{
    comm_request_t *made;
    COMM_TRY(comm_collective(comm, what));
    COMM_TRY(comm_declare_collective(comm, what, &made));
    return comm_request_free(made);
}

static int use_placement(const void *options)
{
    return comm_placement_list(options, NULL, 0, &(int){0});
}

static int use_halo(const void *options)
{
    comm_halo_t *made;
    COMM_TRY(comm_halo_create(grid, options, &made));
    return comm_halo_free(made);
}

static int use_fields(const void *fields)
{
    return use_halo(&COMM_HALO(.local = {4}, .fields = fields, .field_count = 2));
}

Test(growth, options_of_any_size)
{
    check_sizes(use_options, &COMM_OPTIONS(), 1, offsetof(comm_options_t, ranks));
    check_sizes(use_grid, &COMM_GRID(.ndim = 2), 1, offsetof(comm_grid_options_t, dims));
    check_sizes(use_collective, &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE), 1, offsetof(comm_collective_t, send));
    check_sizes(use_placement, &COMM_PLACEMENT(.ndim = 1, .lattice = {4}, .ranks = 2), 1,
                offsetof(comm_placement_options_t, ranks_per_host));
    check_sizes(use_halo, &COMM_HALO(.local = {4}, .site_bytes = 8), 1, offsetof(comm_halo_options_t, fields));
    check_sizes(use_fields, (comm_field_t[]){COMM_FIELD(.site_bytes = 8), COMM_FIELD(.site_bytes = 4)}, 2,
                offsetof(comm_field_t, type));
}

static int swap_halves(const void *pieces)
{
    char swapped[5] = "";
    comm_request_t *made;
    COMM_TRY(comm_declare_redistribution(
        comm,
        &COMM_REDISTRIBUTION(.ndim = 1, .lattice = {4}, .site_bytes = 1, .held = pieces, .held_count = 2,
                             .wanted = &COMM_PIECE(.extent = {4}, .base = swapped), .wanted_count = 1),
        &made, NULL));
    COMM_TRY(comm_start(made));
    COMM_TRY(comm_wait(made));
    cr_assert_str_eq(swapped, "cdab");
    return comm_request_free(made);
}

Test(growth, pieces_of_any_size)
{
    char sites[] = "abcd";
    comm_piece_t pieces[] = {COMM_PIECE(.origin = {2}, .extent = {2}, .base = sites),
                             COMM_PIECE(.extent = {2}, .base = sites + 2)};
    check_sizes(swap_halves, pieces, 2, offsetof(comm_piece_t, stride));
}

static int pass_messages(comm_t *rank, void *arg)
{
    (void)arg;
    comm_t *clone;
    COMM_TRY(comm_clone(rank, NULL, &clone));
    pass_round(clone, 8, 0);
    COMM_TRY(comm_barrier(clone));
    return comm_finalize(clone);
}

static int use_backend(const void *backend)
{
    return comm_run(NULL, NULL, &COMM_OPTIONS(.backend = backend, .ranks = 2, .shm = COMM_OFF), pass_messages, NULL);
}

Test(growth, vtables_of_any_size)
{
    const comm_backend_t *backend = comm_backend_single();
    cr_assert_eq(use_resized(use_backend, backend, 1, offsetof(comm_backend_t, cancel), 0), 0, "%s", comm_error());
    cr_assert_eq(use_resized(use_backend, backend, 1, sizeof *backend + 8, 1), 0, "%s", comm_error());
    cr_assert_neq(use_resized(use_backend, backend, 1, offsetof(comm_backend_t, abort), 0), 0);
    cr_assert_not_null(strstr(comm_error(), "size member"), "%s", comm_error());
}

#define CHECK_ZEROED(result, call)                                                                                     \
    do {                                                                                                               \
        memset(&(result), 0xff, sizeof(result));                                                                       \
        OK(call);                                                                                                      \
        cr_assert_arr_eq((result).reserved, (char[sizeof(result).reserved]){0}, sizeof(result).reserved);              \
    } while (0)

/* So a member that a newer header takes from `reserved` reads as zero. */
Test(growth, results_have_their_room_zeroed)
{
    comm_placement_options_t job = COMM_PLACEMENT(.ndim = 1, .lattice = {4}, .ranks = 2);
    comm_placement_t placement;
    comm_exchange_t exchange;
    comm_counter_t counter;
    comm_cuda_device_t device;
    comm_view_t view;
    comm_halo_t *halo;
    OK(comm_halo_create(grid, &COMM_HALO(.local = {4}, .site_bytes = 8), &halo));
    OK(comm_barrier(comm));
    CHECK_ZEROED(placement, comm_placement_list(&job, &placement, 1, &(int){0}));
    CHECK_ZEROED(exchange, comm_placement_exchange(&job, &placement, COMM_X_FASTEST, 0, &exchange));
    CHECK_ZEROED(counter, comm_counter(comm, 0, &counter));
    CHECK_ZEROED(device, comm_cuda_device(comm, 0, &device));
    CHECK_ZEROED(view, comm_halo_view(halo, 0, COMM_FACE(0, +1), &view));
    OK(comm_halo_free(halo));
}

Test(growth, the_library_has_the_version_of_its_headers)
{
    cr_assert_eq(comm_version(), COMM_VERSION);
}
