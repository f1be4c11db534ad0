/* latcomm bench: the table of benchmarks, called rows, and the choice of those that a job runs. */
#include "bench.h"
#include "commands.h"

#include <comm_cuda.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#ifdef BENCH_MPI
#include <mpi.h>
#define WITH_MPI(run) run
#else
#define WITH_MPI(run) NULL
#endif

#ifdef BENCH_LIBQMP
#define WITH_LIBQMP(run) run
#else
#define WITH_LIBQMP(run) NULL
#endif

#ifdef BENCH_OPENMP
#define WITH_OPENMP(run) run
#else
#define WITH_OPENMP(run) NULL
#endif

#ifdef BENCH_DEVICE
#define WITH_CUDA(run) run
#else
#define WITH_CUDA(run) NULL
#endif

/* Each row reports a ratio, which is the geometric mean of its cases' speed-ups. A row on a GPU reports the least
 * speed-up instead. */
static const struct row {
    const char *name;
    const char *worst_name; /* the name under which the least speed-up is reported too, or NULL */
    int ranks;              /* how many ranks the row needs; 0 for any number */
    void (*run)(bench_t *bench);
    const char *summary;
} rows[] = {
    {"halo", "halo_worst", 2, WITH_MPI(bench_halo), "a halo plan, on 20 faces"},
    {"halo_best", "halo_best_worst", 2, WITH_MPI(bench_halo_best), "a tuned plan in place, on the same faces"},
    {"message", "message_worst", 2, WITH_MPI(bench_message), "handles on the user's own buffers, on 20 faces"},
    {"message_shared", "message_shared_worst", 2, WITH_MPI(bench_message_shared),
     "handles on library memory, likewise"},
    {"qmp", "qmp_worst", 2, WITH_LIBQMP(bench_qmp), "a QMP program on libqmp, on two faces of 768 B to 6 MiB"},
    {"allreduce", NULL, 2, WITH_MPI(bench_allreduce), "the sum of one double"},
    {"declare", NULL, 2, WITH_MPI(bench_declare), "declare, start, wait and free, 1 KiB each way"},
    {"backend", NULL, 2, WITH_MPI(bench_backend), "plans and handles with shared memory off, on faces from 6 KiB"},
    {"crowded", NULL, 8, WITH_MPI(bench_crowded), "8 faces of 8 KiB and a sum, meant for 8 ranks on 2 cores"},
    {"exact_array", NULL, 0, bench_exact_array, "the exact sum of normal deviates, against a plain loop"},
    {"exact_allreduce", NULL, 2, WITH_MPI(bench_exact_allreduce), "one exact sum, against MPI_Allreduce of a double"},
    {"collective", "collective_worst", 2, WITH_MPI(bench_collective), "every collective, from 8 B to 4 MiB a block"},
    {"halo_even_odd", NULL, 2, WITH_MPI(bench_halo_even_odd), "the even sites of an even-odd field"},
    {"halo_deep", NULL, 2, WITH_MPI(bench_halo_deep), "faces at depth 3"},
    {"halo_corners", NULL, 2, WITH_MPI(bench_halo_corners), "all 80 neighbours"},
    {"halo_fields", NULL, 2, WITH_MPI(bench_halo_fields), "12 fields in one plan"},
    {"halo_threads", NULL, 1, WITH_OPENMP(bench_halo_threads), "all faces on two threads, against OpenMP by hand"},
    {"halo_simd", NULL, 2, WITH_MPI(bench_halo_simd), "vectors of 8 SIMD lanes over y, z and t"},
    {"halo_table", NULL, 2, WITH_MPI(bench_halo_table), "a block order, and creating a plan for a million sites"},
    {"shift", NULL, 2, WITH_MPI(bench_shift), "a whole field by one site, along each dimension"},
    {"net_halo", "net_halo_worst", 2, WITH_MPI(bench_halo), "a halo plan between two hosts, on 20 faces"},
    {"net_halo_tuned", NULL, 2, WITH_MPI(bench_halo_tuned), "a tuned plan between two hosts, on the same faces"},
    {"net_message", NULL, 2, WITH_MPI(bench_message), "handles between two hosts, on the same faces"},
    {"net_allreduce", NULL, 2, WITH_MPI(bench_allreduce), "the sum of one double between two hosts"},
    {"net_exact", NULL, 2, WITH_MPI(bench_exact_allreduce), "one exact sum between two hosts"},
    {"net_overlap", NULL, 2, WITH_MPI(bench_overlap), "an exchange beside computing, at 2 Gbit/s; only if named"},
    {"net_merged", NULL, 8, WITH_MPI(bench_merged), "COMM_HOST_MERGED on small faces, on two hosts of four ranks"},
    {"growth", NULL, 0, bench_growth, "a ring at tenfold faces, on any ranks; only if named"},
    {"creation", NULL, 0, bench_creation, "making things in their usual numbers, and tenfold; only if named"},
    {"device_pack", NULL, 1, WITH_CUDA(bench_device_pack), "two faces of 4 MiB and more, against cudaMemcpy"},
    {"device_halo", NULL, 1, WITH_CUDA(bench_device_halo), "8 faces of 8^4 sites, against a cudaMemcpy2DAsync each"},
    {"device_staged", NULL, 1, WITH_CUDA(bench_device_staged), "the staged route, against a pinned copy out and back"},
    {"device_exact", NULL, 1, WITH_CUDA(bench_device_exact),
     "an exact norm of 10^7 doubles, against a plain reduction"},
    {"device_wire", NULL, 1, WITH_CUDA(bench_device_wire), "an exchange in 16 bits, against an exact one"},
};

enum { ROW_COUNT = sizeof rows / sizeof *rows };

typedef struct {
    bool csv, quick, device;
    bool any_named, named[ROW_COUNT];
} choices_t;

static bool is_on_device(const struct row *row)
{
    return strncmp(row->name, "device_", strlen("device_")) == 0;
}

static bool is_between_hosts(const struct row *row)
{
    return strncmp(row->name, "net_", strlen("net_")) == 0;
}

static bool needs_progress_thread(const struct row *row)
{
    return strcmp(row->name, "net_overlap") == 0;
}

/* Returns whether the lower half of the ranks is on one real host, and the upper half on another. The names are
 * compared because hosts that COMM_RANKS_PER_HOST only pretends all have the same name. */
static bool has_two_hosts(const bench_t *bench)
{
    const comm_t *comm = bench->comm;
    return comm_host_count(comm) == 2 && comm_host_of(comm, bench->size / 2 - 1) == 0 &&
           comm_host_of(comm, bench->size / 2) == 1 && comm_host_size(comm) == bench->size / 2 &&
           strcmp(comm_host_name(comm, 0), comm_host_name(comm, bench->size - 1)) != 0;
}

static bool runs_unnamed(const bench_t *bench, const struct row *row)
{
    return !is_on_device(row) && row->run != bench_growth && row->run != bench_creation &&
           !needs_progress_thread(row) && (!is_between_hosts(row) || has_two_hosts(bench));
}

static void print_usage(void)
{
    puts(
        "Usage: mpiexec -n 2 latcomm bench [NAME...] [--csv] [--quick]\n"
        "       latcomm bench --device [--csv] [--quick]\n"
        "Times latcomm and plain MPI in one run. Prints tables of microseconds, then lines `ratio NAME VALUE`, each a\n"
        "speed-up over the better MPI way. Without names, it runs every row that the ranks and hosts allow.\n"
        "The net_ rows need two hosts, such as scripts/two-hosts makes.\n\n"
        "  --device the device_ rows instead, against plain CUDA: one rank, looped back, and no MPI\n"
        "  --csv    one comma-separated table\n"
        "  --quick  a few iterations of the small cases: it checks the data, and its times mean nothing\n"
        "  --help   this text\n\n"
        "  NAME             RANKS  WHAT");
    for (int i = 0; i < ROW_COUNT; i++) {
        char ranks[16] = "any";
        if (rows[i].ranks)
            snprintf(ranks, sizeof ranks, "%d", rows[i].ranks);
        printf("  %-16s %-6s %s\n", rows[i].name, ranks, rows[i].summary);
    }
}

static int gpu_ordinal(const bench_t *bench)
{
    comm_cuda_device_t gpu;
    must(bench, comm_cuda_device(bench->comm, 0, &gpu));
    return gpu.ordinal;
}

static void describe_job(const bench_t *bench)
{
    fprintf(stderr, "backend %s, ranks %d, hosts %d, exact sums %s\n", comm_backend_name(bench->comm), bench->size,
            comm_host_count(bench->comm), comm_exact_path());
#ifdef BENCH_MPI
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(version, &length);
    fprintf(stderr, "against %.*s\n", (int)strcspn(version, ",\n"), version);
#endif
#ifdef BENCH_DEVICE
    if (gpu_ordinal(bench) >= 0)
        bench_describe_device(bench, gpu_ordinal(bench));
#endif
    comm_route_t route;
    must(bench, comm_route(bench->comm, bench->size - 1, 1, &route));
    if (route.kind == COMM_ROUTE_BACKEND)
        fprintf(stderr, "shared memory is not in use: %s\n", route.reason);
}

static bool can_run(const bench_t *bench, const struct row *row)
{
    bool fits = row->ranks == 0 || row->ranks == bench->size;
    const char *lack = NULL;
    if (!row->run && strcmp(row->name, "qmp") == 0)
        lack = "a build with MPI and libqmp (-DCOMM_BACKEND=mpi -DCOMM_QMP_COMPAT=ON)";
    else if (!row->run && strcmp(row->name, "halo_threads") == 0)
        lack = "a compiler with OpenMP";
    else if (!row->run)
        lack = is_on_device(row) ? "a build with CUDA (-DCOMM_CUDA=ON)" : "a build with MPI (-DCOMM_BACKEND=mpi)";
    else if (is_on_device(row) && gpu_ordinal(bench) < 0)
        lack = "a GPU, and CUDA finds none";
    else if (is_between_hosts(row) && !has_two_hosts(bench))
        lack = "two real hosts, each with one half of the ranks (see scripts/two-hosts)";
    if (bench->rank == 0 && lack)
        fprintf(stderr, "skipped %s: it needs %s\n", row->name, lack);
    else if (bench->rank == 0 && !fits)
        fprintf(stderr, "skipped %s: it needs %d ranks (mpiexec -n %d), and this job has %d\n", row->name, row->ranks,
                row->ranks, bench->size);
    return !lack && fits;
}

static void print_ratios(const struct score *scores)
{
    for (int i = 0; i < ROW_COUNT; i++) {
        if (isinf(scores[i].worst) || scores[i].cases == 0) /* no baseline, or not run */
            continue;
        printf("ratio %s %.3f\n", rows[i].name,
               is_on_device(&rows[i]) ? scores[i].worst : exp(scores[i].log_sum / scores[i].cases));
        if (scores[i].graph_microseconds > 0)
            printf("microseconds device_graph %.3f\n", scores[i].graph_microseconds);
        if (rows[i].worst_name)
            printf("ratio %s %.3f\n", rows[i].worst_name, scores[i].worst);
    }
}

static int run_rows(comm_t *comm, void *arg)
{
    const choices_t *choices = arg;
    bench_t bench = {.comm = comm,
                     .rank = comm_rank(comm),
                     .size = comm_size(comm),
                     .csv = choices->csv,
                     .quick = choices->quick,
                     .stamp = 1 << 20,
                     .row = "start"};
    if (bench.rank == 0)
        describe_job(&bench);
    if (bench.rank == 0 && bench.csv)
        puts("row,case,bytes,way,microseconds,speedup");
    struct score scores[ROW_COUNT] = {0};
    bool missed = false;
    for (int i = 0; i < ROW_COUNT; i++) {
        if (choices->any_named ? !choices->named[i] : !runs_unnamed(&bench, &rows[i]))
            continue;
        if (!can_run(&bench, &rows[i])) {
            missed = missed || choices->named[i];
            continue;
        }
        if (bench.rank == 0 && !bench.csv)
            printf("%s: %s (microseconds)\n", rows[i].name, rows[i].summary);
        bench.row = rows[i].name;
        bench.round_seconds = 0.007;
        bench.score = (struct score){.worst = INFINITY};
        rows[i].run(&bench);
        scores[i] = bench.score;
        if (bench.rank == 0 && !bench.csv)
            putchar('\n');
    }
    if (bench.rank == 0)
        print_ratios(scores);
    fflush(stdout);
    COMM_TRY(comm_barrier(comm)); /* a launcher may end all ranks at the first failing exit */
    return missed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool name_row(choices_t *choices, const char *name)
{
    for (int i = 0; i < ROW_COUNT; i++)
        if (strcasecmp(name, rows[i].name) == 0 || (rows[i].worst_name && strcasecmp(name, rows[i].worst_name) == 0)) {
            choices->any_named = choices->named[i] = true;
            return true;
        }
    return false;
}

int bench_command(int argc, char **argv)
{
    static const struct option options[] = {{"csv", no_argument, NULL, 'c'},
                                            {"device", no_argument, NULL, 'd'},
                                            {"quick", no_argument, NULL, 'q'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    choices_t choices = {0};
    for (int letter; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        switch (letter) {
        case 'c':
            choices.csv = true;
            break;
        case 'd':
            choices.device = true;
            break;
        case 'q':
            choices.quick = true;
            break;
        case 'h':
            print_usage();
            return EXIT_SUCCESS;
        default:
            return suggest_help(argv[0]);
        }
    for (int i = optind; i < argc; i++)
        if (!name_row(&choices, argv[i]))
            return usage_error(argv[0], "there is no row '%s'", argv[i]);
    for (int i = 0; i < ROW_COUNT && choices.device && optind == argc; i++)
        if (is_on_device(&rows[i]))
            name_row(&choices, rows[i].name);
    comm_options_t comm_options = COMM_OPTIONS(.multithreaded = false);
    for (int i = 0; i < ROW_COUNT; i++)
        comm_options.multithreaded |= choices.named[i] && needs_progress_thread(&rows[i]);
    return comm_run(NULL, NULL, &comm_options, run_rows, &choices);
}
