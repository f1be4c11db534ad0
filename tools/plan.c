/* latcomm plan: comm_placement_list as a table. */
#include "arguments.h"
#include "comm.h"
#include "commands.h"

#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: latcomm plan --lattice X,Y,Z,T --ranks N [OPTION...]\n"
    "Ranks the process grids for a lattice, the best first. It needs no launcher.\n\n"
    "  --lattice X,Y,Z,T   global sites, in 1 to 6 dimensions; also written XxYxZxT\n"
    "  --ranks N           ranks in all\n"
    "  --per-host N        ranks on each host (default 1)\n"
    "  --site-bytes N      bytes that a site sends to a neighbour (default 96)\n"
    "  --even              only grids whose blocks are equal\n"
    "  --multiple X,Y,Z,T  only grids whose local extents are multiples of these\n"
    "  --top N             how many grids to list (default 10)\n"
    "  --csv               comma-separated values\n"
    "  --help              this text\n\n"
    "Bytes are those that a host sends, on average, in one exchange of faces at depth 1. The gain is plain_off_host\n"
    "over off_host: what numbering ranks with COMM_BY_HOST saves over numbering them with x fastest.\n";

typedef struct {
    comm_placement_options_t job;
    int top, multiples;
    bool csv;
} plan_options_t;

static int host_count(const comm_placement_options_t *job)
{
    return (job->ranks + job->ranks_per_host - 1) / job->ranks_per_host;
}

static void print_grid(const plan_options_t *plan, const comm_placement_t *grid)
{
    uint64_t hosts = (uint64_t)host_count(&plan->job);
    double gain = grid->off_host_bytes ? (double)grid->plain_off_host_bytes / (double)grid->off_host_bytes : 1;
    printf(plan->csv ? "%s,%s,%s,%s,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%.2f\n"
                     : "%-15s %-15s %-4s %-10s %12" PRIu64 " %12" PRIu64 " %14" PRIu64 " %5.2f\n",
           shape(grid->dims, grid->ndim).text, shape(grid->local, grid->ndim).text, grid->even ? "yes" : "no",
           grid->by_host ? shape(grid->host_block, grid->ndim).text : "none", (grid->on_host_bytes + hosts / 2) / hosts,
           (grid->off_host_bytes + hosts / 2) / hosts, (grid->plain_off_host_bytes + hosts / 2) / hosts, gain);
}

static void print_table(const plan_options_t *plan, const comm_placement_t *grids, int listed, int count)
{
    const comm_placement_options_t *job = &plan->job;
    printf(plan->csv ? "%s,%s,%s,%s,%s,%s,%s,%s\n" : "%-15s %-15s %-4s %-10s %12s %12s %14s %5s\n", "grid", "local",
           "even", "host_block", "on_host", "off_host", "plain_off_host", "gain");
    for (int i = 0; i < listed; i++)
        print_grid(plan, &grids[i]);
    if (!plan->csv)
        printf("\nGrids listed: %d of %d. Hosts: %d. Bytes are per host and exchange, at %zu a site.\n", listed, count,
               host_count(job), job->site_bytes);
    if (!grids[0].by_host)
        fprintf(plan->csv ? stderr : stdout,
                "Hosts differ in size, since %d doesn't divide %d: numbering by host falls back to x fastest.\n",
                job->ranks_per_host, job->ranks);
}

static int run_plan(const char *command, const plan_options_t *plan)
{
    int count = 0;
    if (comm_placement_list(&plan->job, NULL, 0, &count) != COMM_OK) {
        fprintf(stderr, "%s: %s\n", command, comm_error());
        return EXIT_FAILURE;
    }
    int listed = count < plan->top ? count : plan->top;
    comm_placement_t *grids = calloc((size_t)listed, sizeof *grids);
    bool found = grids && comm_placement_list(&plan->job, grids, listed, &count) == COMM_OK;
    if (found)
        print_table(plan, grids, listed, count);
    else
        fprintf(stderr, "%s: out of memory for %d grids\n", command, count);
    free(grids);
    return found ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool read_option(plan_options_t *plan, int letter, argument_error_t *error)
{
    comm_placement_options_t *job = &plan->job;
    int site_bytes = 0;
    switch (letter) {
    case 'l':
        return parse_list("--lattice", optarg, 1, COMM_MAX_DIMS, job->lattice, &job->ndim, error);
    case 'r':
        return parse_int("--ranks", optarg, 1, COMM_MAX_PLACED_RANKS, &job->ranks, error);
    case 'p':
        return parse_int("--per-host", optarg, 1, COMM_MAX_PLACED_RANKS, &job->ranks_per_host, error);
    case 'E':
        job->even = true;
        return true;
    case 'm':
        return parse_list("--multiple", optarg, 1, COMM_MAX_DIMS, job->multiple, &plan->multiples, error);
    case 't':
        return parse_int("--top", optarg, 1, INT_MAX, &plan->top, error);
    case 's':
        if (!parse_int("--site-bytes", optarg, 1, INT_MAX, &site_bytes, error))
            return false;
        job->site_bytes = (size_t)site_bytes;
        return true;
    default:
        plan->csv = true;
        return true;
    }
}

int plan_command(int argc, char **argv)
{
    static const struct option options[] = {
        {"lattice", required_argument, NULL, 'l'},  {"ranks", required_argument, NULL, 'r'},
        {"per-host", required_argument, NULL, 'p'}, {"site-bytes", required_argument, NULL, 's'},
        {"top", required_argument, NULL, 't'},      {"csv", no_argument, NULL, 'c'},
        {"even", no_argument, NULL, 'E'},           {"multiple", required_argument, NULL, 'm'},
        {"help", no_argument, NULL, 'h'},           {0}};
    plan_options_t plan = {.job = COMM_PLACEMENT(.ranks_per_host = 1, .site_bytes = 96), .top = 10};
    for (int letter; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        argument_error_t error;
        if (letter == '?' || letter == 'h')
            return help_or_suggest(letter, argv[0], usage);
        if (!read_option(&plan, letter, &error))
            return usage_error(argv[0], "%s", error.text);
    }
    if (optind < argc)
        return usage_error(argv[0], "unexpected argument '%s'", argv[optind]);
    if (!plan.job.ndim || !plan.job.ranks)
        return usage_error(argv[0], "%s is required", plan.job.ndim ? "--ranks" : "--lattice");
    if (plan.multiples && plan.multiples != plan.job.ndim)
        return usage_error(argv[0], "--multiple needs %d numbers, as --lattice has", plan.job.ndim);
    return run_plan(argv[0], &plan);
}
