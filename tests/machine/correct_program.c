/* correct_program threads|processes|exit: two ranks use most of the library as it should be used, for valgrind to
 * watch. The processes talk through sockets, where valgrind checks each byte. With `exit`, they end without finalizing.
 */
#include "backends.h"
#include "comm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { EDGE = 8, SITES = EDGE * EDGE * EDGE * EDGE, SITE_BYTES = 24, LONGEST = COMM_SHM_MESSAGE_LIMIT + 8 };

static int run_once(comm_request_t *request)
{
    COMM_TRY(comm_start(request));
    COMM_TRY(comm_wait(request));
    return comm_request_free(request);
}

static int pass_messages(comm_t *comm, char *memory)
{
    static const size_t sizes[] = {0, 3, 1001, 20000, 100000, LONGEST};
    int other = (comm_rank(comm) + 1) % comm_size(comm);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        comm_request_t *send, *receive;
        COMM_TRY(comm_declare_recv(comm, comm_contiguous(memory + LONGEST, sizes[i]), other, 1, &receive));
        COMM_TRY(comm_declare_send(comm, comm_contiguous(memory, sizes[i]), other, 1, &send));
        COMM_TRY(comm_start(receive));
        COMM_TRY(run_once(send));
        COMM_TRY(comm_wait(receive));
        COMM_TRY(comm_request_free(receive));
    }
    return COMM_OK;
}

static int reduce(comm_t *comm, char *memory)
{
    comm_exact_t exact = {0};
    COMM_TRY(comm_exact_add(&exact, 0.1));
    COMM_TRY(comm_exact_allreduce(comm, &exact, 1));
    for (size_t count = 1; count < 100000; count *= 37) {
        COMM_TRY(comm_allreduce(comm, memory, count, COMM_DOUBLE, COMM_SUM));
        COMM_TRY(comm_broadcast(comm, memory, count, 0));
        COMM_TRY(comm_gather(comm, memory, memory + LONGEST, count, 0));
    }
    return comm_barrier(comm);
}

static int exchange(comm_grid_t *grid, comm_halo_options_t options, void *field)
{
    comm_halo_t *halo;
    for (int d = 0; d < 4; d++)
        options.local[d] = EDGE;
    options.site_bytes = options.fields ? 0 : SITE_BYTES;
    COMM_TRY(comm_halo_create(grid, &options, &halo));
    for (int i = 0; i < 3; i++) {
        COMM_TRY(comm_halo_start(halo, field));
        COMM_TRY(comm_halo_wait(halo));
        COMM_TRY(comm_halo_release(halo));
    }
    return comm_halo_free(halo);
}

static int use_grid(comm_t *comm, char *memory)
{
    comm_grid_t *grid;
    comm_request_t *gather;
    void *field;
    COMM_TRY(comm_grid_create(
        comm, &COMM_GRID(.ndim = 4, .lattice = {EDGE, EDGE, EDGE, 2 * EDGE}, .dims = {1, 1, 1, 2}), &grid));
    COMM_TRY(comm_memory_allocate(comm, (size_t)SITES * SITE_BYTES, &field));
    comm_field_t narrow = COMM_FIELD(.site_bytes = SITE_BYTES, .type = COMM_DOUBLE, .wire = COMM_WIRE_FIXED16);
    COMM_TRY(exchange(grid, COMM_HALO(), field));
    COMM_TRY(exchange(grid, COMM_HALO(.ghosts = COMM_GHOSTS_IN_PLACE), field));
    COMM_TRY(exchange(grid, COMM_HALO(.corners = 4), field));
    COMM_TRY(exchange(grid, COMM_HALO(.corners = 4, .fields = &narrow, .field_count = 1), field));
    COMM_TRY(comm_declare_gather_field(grid, NULL, SITE_BYTES, field, 0, memory, &gather, NULL));
    COMM_TRY(run_once(gather));
    COMM_TRY(comm_memory_free(comm, field));
    return comm_grid_free(grid);
}

static int use_all(comm_t *comm, char *memory)
{
    comm_t *part, *clone;
    COMM_TRY(pass_messages(comm, memory));
    COMM_TRY(reduce(comm, memory));
    COMM_TRY(use_grid(comm, memory));
    COMM_TRY(comm_split(comm, 0, -comm_rank(comm), &part));
    COMM_TRY(reduce(part, memory));
    COMM_TRY(comm_free(part));
    COMM_TRY(comm_clone(comm, NULL, &clone));
    COMM_TRY(comm_barrier(clone));
    return comm_finalize(clone);
}

static int run_rank(comm_t *comm, void *exits)
{
    char *memory = calloc(2, LONGEST);
    int status = memory ? use_all(comm, memory) : comm_fail(COMM_ERR_MEMORY, "out of memory");
    free(memory);
    if (status == COMM_OK && exits)
        exit(0);
    return status;
}

static int run_process(int rank, void *exits)
{
    (void)rank;
    return comm_run(NULL, NULL, &COMM_OPTIONS(.backend = socket_backend()), run_rank, exits);
}

int main(int argc, char **argv)
{
    if (argc != 2 || strcmp(argv[1], "threads") == 0)
        return comm_run(&argc, &argv, &COMM_OPTIONS(.ranks = 2), run_rank, NULL);
    /* The limit bounds the segment, in case valgrind's search for leaks fills it. */
    enum { SEGMENT_BYTES = 1 << 30, MOST_RESIDENT_KIB = 400 << 10 };
    struct rusage usage = {0};
    int code = setrlimit(RLIMIT_FSIZE, &(struct rlimit){SEGMENT_BYTES, SEGMENT_BYTES}) ||
               run_processes(2, run_process, strcmp(argv[1], "exit") == 0 ? argv : NULL) ||
               getrusage(RUSAGE_CHILDREN, &usage);
    printf("a rank had up to %ld MiB resident\n", usage.ru_maxrss >> 10);
    return code || usage.ru_maxrss > MOST_RESIDENT_KIB;
}
