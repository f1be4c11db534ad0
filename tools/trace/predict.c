/* latcomm predict: a solver's scaling, simulated by SimGrid from the library's own plans and placement. */
#include "predict.h"

#include "arguments.h"
#include "commands.h"

#include <dirent.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <output_file.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] =
    "Usage: latcomm predict --lattice X,Y,Z,T --ranks N,N,... [OPTION...]\n"
    "Simulates a solver's iteration on each number of ranks. It needs SimGrid's smpirun, and no launcher.\n\n"
    "The job:\n"
    "  --lattice X,Y,Z,T   global sites, in 1 to 6 dimensions\n"
    "  --ranks N,N,...     up to 64 numbers of ranks, each up to 65536\n"
    "  --per-host N        ranks on each host (default 1)\n"
    "  --grid X,Y,Z,T      ranks in each dimension, instead of --ranks (default: the best grid)\n"
    "  --even              choose among grids whose blocks are equal\n"
    "  --multiple X,Y,Z,T  choose among grids whose local extents are multiples of these\n"
    "  --order host|x|t    number ranks by host (default), or with x or t fastest, on the same grid\n"
    "  --schedule NAME     of the halo plan: direct (default), merged or host-merged\n"
    "  --site-bytes N      bytes that a site sends to a neighbour (default 96)\n"
    "  --site-flops F      flops for a site in one application of the operator (default 1320)\n"
    "  --exchanges N       applications, each with a halo exchange, in an iteration (default 2)\n"
    "  --sums N            global sums in an iteration (default 2)\n"
    "  --iterations N      how many to simulate (default 2)\n"
    "The machine, in seconds and bytes a second; `latcomm check` measures the four numbers of its links:\n"
    "  --flops F           flops a second that a rank sustains (default 1e12)\n"
    "  --latency S         between hosts (default 2e-6)\n"
    "  --bandwidth B       of a host's link, each way (default 25e9)\n"
    "  --host-latency S    within a host (default 1e-6)\n"
    "  --host-bandwidth B  at which each rank sends within its host (default 100e9)\n"
    "  --message-gap S     for which each message keeps a host's link busy, besides its bytes (default 0)\n"
    "  --platform FILE     a SimGrid platform, instead of those six\n"
    "  --hostfile FILE     which of its hosts to fill, one a line (default: in the order of their names)\n"
    "Output:\n"
    "  --csv               comma-separated values\n"
    "  --svg FILE          a scaling plot\n"
    "  --keep DIR          leave SimGrid's files in a new directory; `latcomm replay` runs its N.trace\n"
    "  --help              this text\n";

typedef struct {
    model_t model;
    int ranks[MOST_POINTS], count;
    int grid_dims, multiples; /* how many numbers --grid and --multiple gave */
    bool csv, has_numbers;
    const char *svg, *keep;
    point_t points[MOST_POINTS];
} prediction_t;

static int by_value(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Sorts the numbers of ranks, drops repeats, and finds the grid for each. This runs before any simulation, so that a
 * number of ranks that can't work is refused at once. */
static bool place_all(prediction_t *self)
{
    qsort(self->ranks, (size_t)self->count, sizeof *self->ranks, by_value);
    int listed = self->count;
    self->count = 0;
    for (int i = 0; i < listed; i++) {
        comm_placement_options_t job = self->model.job;
        job.ranks = self->ranks[i];
        if (i && job.ranks == self->ranks[i - 1])
            continue;
        point_t *point = &self->points[self->count++];
        *point = (point_t){job.ranks, .hosts = (job.ranks + job.ranks_per_host - 1) / job.ranks_per_host};
        int grids = 0;
        comm_exchange_t largest;
        if (job.ranks > MOST_PREDICTED_RANKS)
            return fail(&self->model.fault, "%d ranks are over the limit of %d", job.ranks, MOST_PREDICTED_RANKS);
        double steps = (double)job.ranks * self->model.iterations * (self->model.exchanges + self->model.sums);
        if (steps > MOST_PREDICTED_STEPS)
            return fail(&self->model.fault,
                        "%d ranks would make %.0f exchanges and sums, over the limit of %d; lower --iterations",
                        job.ranks, steps, MOST_PREDICTED_STEPS);
        if (comm_placement_list(&job, &point->grid, 1, &grids) != COMM_OK ||
            comm_placement_exchange(&job, &point->grid, self->model.order, 0, &largest) != COMM_OK)
            return fail(&self->model.fault, "%s", comm_error());
        for (int m = 0; m < largest.count; m++)
            if (largest.messages[m].bytes > INT32_MAX)
                return fail(&self->model.fault, "on %d ranks a face has %zu bytes, and SimGrid's limit is %d",
                            job.ranks, largest.messages[m].bytes, INT32_MAX);
    }
    return true;
}

static bool make_directory(prediction_t *self)
{
    model_t *model = &self->model;
    const char *temporary = getenv("TMPDIR");
    snprintf(model->directory, sizeof model->directory, self->keep ? "%s" : "%s/latcomm-XXXXXX",
             self->keep                ? self->keep
             : temporary && *temporary ? temporary
                                       : "/tmp");
    return (self->keep ? mkdir(model->directory, 0777) == 0 : mkdtemp(model->directory) != NULL) ||
           fail(&model->fault, "%s: %s", model->directory, strerror(errno));
}

static void remove_directory(const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
    rmdir(path);
}

static bool simulate_all(prediction_t *self)
{
    for (int i = 0; i < self->count; i++) {
        point_t *point = &self->points[i];
        fprintf(stderr, "simulating %d ranks (%d of %d)\n", point->ranks, i + 1, self->count);
        if (!simulate(&self->model, point))
            return false;
        if (point->seconds <= 0)
            return fail(&self->model.fault, "on %d ranks an iteration takes no time at all", point->ranks);
        point->efficiency = self->points[0].seconds * self->points[0].ranks / (point->seconds * point->ranks);
    }
    return true;
}

static void print_table(const prediction_t *self)
{
    printf(self->csv ? "%s,%s,%s,%s,%s,%s,%s\n" : "%6s %6s  %-15s %-15s %13s %13s %10s\n", "ranks", "hosts", "grid",
           "local", "iteration_s", "communication", "efficiency");
    for (const point_t *point = self->points; point < self->points + self->count; point++) {
        double scale = self->csv ? 1 : 100;
        printf(self->csv ? "%d,%d,%s,%s,%.6e,%.4f,%.4f\n" : "%6d %6d  %-15s %-15s %13.4e %12.1f%% %9.1f%%\n",
               point->ranks, point->hosts, shape(point->grid.dims, point->grid.ndim).text,
               shape(point->grid.local, point->grid.ndim).text, point->seconds,
               scale * fmax(0, 1 - point->computing / point->seconds), scale * point->efficiency);
    }
    if (!self->csv)
        printf("\nSimulated, not measured. Communication is the share of the time that computing doesn't hide.\n"
               "Efficiency is relative to the first row.\n");
}

/* Runs all simulations in a new directory, and removes it afterwards unless --keep was given. SIGINT is blocked
 * meanwhile, so Ctrl-C ends SimGrid at once, but ends this command only after its files are removed. */
static bool simulate_in_directory(prediction_t *self)
{
    struct sigaction action;
    sigset_t held, before;
    sigemptyset(&held);
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(&held, SIGINT);
    sigprocmask(SIG_BLOCK, &held, &before);
    bool has_directory = make_directory(self), is_well = has_directory && simulate_all(self);
    if (has_directory && !self->keep)
        remove_directory(self->model.directory);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return is_well;
}

/* Simulations can take hours, so a plot that couldn't be written is refused before them. */
static bool check_plot_file(prediction_t *self, const char *command)
{
    output_file_t file;
    if (!output_file_begin(&file, self->svg))
        return fail(&self->model.fault, "%s", file.error);
    output_file_discard(&file);
    if (misleading_extension(self->svg, "svg"))
        fprintf(stderr, "%s: warning: %s will be SVG, not %s as its name suggests\n", command, self->svg,
                misleading_extension(self->svg, "svg"));
    return true;
}

static bool predict(prediction_t *self, const char *command)
{
    bool is_well = place_all(self) && (!self->svg || check_plot_file(self, command)) && simulate_in_directory(self);
    if (is_well)
        print_table(self);
    return is_well && (!self->svg || write_plot(&self->model, self->points, self->count, self->svg));
}

static bool read_number(const char *option, double least, double most, double *value, argument_error_t *error)
{
    if (!parse_double(option, optarg, value, error))
        return false;
    snprintf(error->text, sizeof error->text, "%s '%.80s': expected a number from %g to %g", option, optarg, least,
             most);
    return *value >= least && *value <= most;
}

static bool read_machine_number(machine_t *machine, int letter, argument_error_t *error)
{
    switch (letter) {
    case 'F':
        return read_number("--flops", 1e3, 1e21, &machine->flops, error);
    case 'L':
        return read_number("--latency", 0, 10, &machine->latency, error);
    case 'B':
        return read_number("--bandwidth", 1e3, 1e18, &machine->bandwidth, error);
    case 'G':
        return read_number("--message-gap", 0, 10, &machine->message_gap, error);
    case 'M':
        return read_number("--host-latency", 0, 10, &machine->host_latency, error);
    default:
        return read_number("--host-bandwidth", 1e3, 1e18, &machine->host_bandwidth, error);
    }
}

static bool read_option(prediction_t *self, int letter, argument_error_t *error)
{
    static const char *const orders[] = {[COMM_X_FASTEST] = "x", [COMM_T_FASTEST] = "t", [COMM_BY_HOST] = "host", NULL};
    static const char *const schedules[] = {"direct", "merged", "host-merged", NULL};
    model_t *model = &self->model;
    int number = 0;
    bool is_well = true;
    switch (letter) {
    case 'l':
        return parse_list("--lattice", optarg, 1, COMM_MAX_DIMS, model->job.lattice, &model->job.ndim, error);
    case 'r':
        return parse_list("--ranks", optarg, 1, MOST_POINTS, self->ranks, &self->count, error);
    case 'p':
        return parse_int("--per-host", optarg, 1, MOST_PREDICTED_RANKS, &model->job.ranks_per_host, error);
    case 'g':
        return parse_list("--grid", optarg, 1, COMM_MAX_DIMS, model->job.dims, &self->grid_dims, error);
    case 'E':
        model->job.even = true;
        return true;
    case 'm':
        return parse_list("--multiple", optarg, 1, COMM_MAX_DIMS, model->job.multiple, &self->multiples, error);
    case 'o':
        is_well = parse_choice("--order", optarg, orders, &number, error);
        model->order = (comm_order_t)number;
        return is_well;
    case 'S':
        is_well = parse_choice("--schedule", optarg, schedules, &number, error);
        model->schedule = (comm_schedule_t[]){COMM_DIRECT, COMM_MERGED, COMM_HOST_MERGED}[number];
        return is_well;
    case 'b':
        is_well = parse_int("--site-bytes", optarg, 1, INT32_MAX, &number, error);
        model->job.site_bytes = (size_t)number;
        return is_well;
    case 'f':
        return read_number("--site-flops", 0, 1e12, &model->site_flops, error);
    case 'e':
        return parse_int("--exchanges", optarg, 1, 1000, &model->exchanges, error);
    case 's':
        return parse_int("--sums", optarg, 0, 1000, &model->sums, error);
    case 'i':
        return parse_int("--iterations", optarg, 1, 100000, &model->iterations, error);
    case 'P':
    case 'H':
        *(letter == 'P' ? &model->machine.platform : &model->machine.hostfile) = optarg;
        return true;
    case 'v':
    case 'k':
        *(letter == 'v' ? &self->svg : &self->keep) = optarg;
        return true;
    case 'c':
        self->csv = true;
        return true;
    default:
        self->has_numbers = true;
        return read_machine_number(&model->machine, letter, error);
    }
}

/* Checks the options that describe the job against each other, and takes the number of ranks from --grid if need be. */
static int complete_job(prediction_t *self, const char *command)
{
    const comm_placement_options_t *job = &self->model.job;
    if (!job->ndim || (!self->count && !self->grid_dims))
        return usage_error(command, "%s is required", job->ndim ? "--ranks" : "--lattice");
    if (self->multiples && self->multiples != job->ndim)
        return usage_error(command, "--multiple needs %d numbers, as --lattice has", job->ndim);
    if (self->grid_dims && self->grid_dims != job->ndim)
        return usage_error(command, "--grid needs %d numbers, as --lattice has", job->ndim);
    if (self->count)
        return EXIT_SUCCESS;
    double ranks = 1;
    for (int d = 0; d < job->ndim; d++)
        ranks *= job->dims[d];
    if (ranks > MOST_PREDICTED_RANKS)
        return usage_error(command, "--grid has %.0f ranks, over the limit of %d", ranks, MOST_PREDICTED_RANKS);
    self->ranks[self->count++] = (int)ranks;
    return EXIT_SUCCESS;
}

int predict_command(int argc, char **argv)
{
    static const struct option options[] = {{"lattice", required_argument, NULL, 'l'},
                                            {"ranks", required_argument, NULL, 'r'},
                                            {"per-host", required_argument, NULL, 'p'},
                                            {"grid", required_argument, NULL, 'g'},
                                            {"even", no_argument, NULL, 'E'},
                                            {"multiple", required_argument, NULL, 'm'},
                                            {"order", required_argument, NULL, 'o'},
                                            {"schedule", required_argument, NULL, 'S'},
                                            {"site-bytes", required_argument, NULL, 'b'},
                                            {"site-flops", required_argument, NULL, 'f'},
                                            {"exchanges", required_argument, NULL, 'e'},
                                            {"sums", required_argument, NULL, 's'},
                                            {"iterations", required_argument, NULL, 'i'},
                                            {"flops", required_argument, NULL, 'F'},
                                            {"latency", required_argument, NULL, 'L'},
                                            {"bandwidth", required_argument, NULL, 'B'},
                                            {"host-latency", required_argument, NULL, 'M'},
                                            {"host-bandwidth", required_argument, NULL, 'C'},
                                            {"message-gap", required_argument, NULL, 'G'},
                                            {"platform", required_argument, NULL, 'P'},
                                            {"hostfile", required_argument, NULL, 'H'},
                                            {"csv", no_argument, NULL, 'c'},
                                            {"svg", required_argument, NULL, 'v'},
                                            {"keep", required_argument, NULL, 'k'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    prediction_t self = {.model = {.job = COMM_PLACEMENT(.ranks_per_host = 1, .site_bytes = 96),
                                   .order = COMM_BY_HOST,
                                   .site_flops = 1320,
                                   .exchanges = 2,
                                   .sums = 2,
                                   .iterations = 2,
                                   .machine = {1e12, 2e-6, 25e9, 1e-6, 100e9, 0, NULL, NULL}}};
    int code = EXIT_SUCCESS;
    for (int letter; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        argument_error_t error;
        if (letter == '?' || letter == 'h')
            return help_or_suggest(letter, argv[0], usage);
        if (!read_option(&self, letter, &error))
            return usage_error(argv[0], "%s", error.text);
    }
    if (optind < argc)
        return usage_error(argv[0], "unexpected argument '%s'", argv[optind]);
    if (complete_job(&self, argv[0]) != EXIT_SUCCESS)
        return EXIT_USAGE;
    if (self.model.machine.platform && self.has_numbers)
        return usage_error(argv[0], "--platform gives the machine's flops, latencies and bandwidths; drop those flags");
    if (self.model.machine.hostfile && !self.model.machine.platform)
        return usage_error(argv[0], "--hostfile needs --platform");
    if (!predict(&self, argv[0])) {
        fprintf(stderr, "%s: %s\n", argv[0], self.model.fault.text);
        code = EXIT_FAILURE;
    }
    return code;
}
