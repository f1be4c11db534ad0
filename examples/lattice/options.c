#include "options.h"

#include "gauge_header.h"

#include <arguments.h>
#include <getopt.h>
#include <limits.h>

const char options_usage[] =
    "usage: lattice plaquette FIELD [RANKS]\n"
    "       lattice pion FIELD --kappa K [SOLVER] [RANKS]\n"
    "       lattice generate --dims X,Y,Z,T --beta B --sweeps N [--seed S] --out FILE [RANKS]\n"
    "\n"
    "FIELD   FILE                        a MILC, NERSC, ILDG or SciDAC gauge file\n"
    "        FILE --dims X,Y,Z,T         a LIME file that doesn't state its extents\n"
    "        --random SEED --dims X,Y,Z,T  random links that don't depend on the grid\n"
    "RANKS   --grid X,Y,Z,T              ranks per dimension (default: the least surface)\n"
    "        --ranks N                   threads on the single backend; elsewhere the launcher decides\n"
    "        --threads N                 OpenMP threads on each rank (default: 1)\n"
    "SOLVER  --time-bc antiperiodic|periodic  (default: antiperiodic)\n"
    "        --tolerance R               the true relative residual to reach (default: 1e-13)\n"
    "        --max-iterations N          per source (default: 50000)\n"
    "        --pipelined                 overlap each global sum with a halo exchange\n"
    "        --halo faster|copy|in-place  how ghosts arrive (default: time both, and take the faster)\n"
    "        --device                    solve on each rank's GPU\n"
    "        --graph                     with --device: replay whole iterations as a CUDA graph\n"
    "        --split X,Y,Z,T             share the 12 sources among so many sub-grids\n"
    "\n"
    "Results go to standard output, and are the same bytes on every grid, backend and number of threads.";

enum { MAX_SWEEPS = 100000000, MAX_THREADS = 1024 };

enum {
    GRID,
    RANKS,
    THREADS,
    RANDOM,
    DIMS,
    KAPPA,
    TIME_BC,
    TOLERANCE,
    MAX_ITERATIONS,
    PIPELINED,
    HALO,
    DEVICE,
    GRAPH,
    SPLIT,
    BETA,
    SWEEPS,
    SEED,
    OUT
};
enum { HELP = OUT + 1, FLAG_COUNT, FIRST_FLAG_CODE = 256, OPERAND_CODE = 1 };

enum { PLAQUETTE = 1 << PLAQUETTE_COMMAND, PION = 1 << PION_COMMAND, GENERATE = 1 << GENERATE_COMMAND };
enum { ALL = PLAQUETTE | PION | GENERATE };

static const char *const command_names[] = {"plaquette", "pion", "generate", NULL};

static const struct {
    const char *name;
    int allowed_in, required_in;
    bool is_switch;
} flags[FLAG_COUNT] = {
    [GRID] = {"--grid", ALL, 0, false},
    [RANKS] = {"--ranks", ALL, 0, false},
    [THREADS] = {"--threads", ALL, 0, false},
    [RANDOM] = {"--random", PLAQUETTE | PION, 0, false},
    [DIMS] = {"--dims", ALL, GENERATE, false},
    [KAPPA] = {"--kappa", PION, PION, false},
    [TIME_BC] = {"--time-bc", PION, 0, false},
    [TOLERANCE] = {"--tolerance", PION, 0, false},
    [MAX_ITERATIONS] = {"--max-iterations", PION, 0, false},
    [PIPELINED] = {"--pipelined", PION, 0, true},
    [HALO] = {"--halo", PION, 0, false},
    [DEVICE] = {"--device", PION, 0, true},
    [GRAPH] = {"--graph", PION, 0, true},
    [SPLIT] = {"--split", PION, 0, false},
    [BETA] = {"--beta", GENERATE, GENERATE, false},
    [SWEEPS] = {"--sweeps", GENERATE, GENERATE, false},
    [SEED] = {"--seed", GENERATE, 0, false},
    [OUT] = {"--out", GENERATE, GENERATE, false},
    [HELP] = {"--help", ALL, 0, true},
};

typedef struct {
    const char *command, *file;
    const char *values[FLAG_COUNT]; /* NULL unless given */
} words_t;

static bool take_operand(words_t *words, const char *word, problem_t *problem)
{
    if (words->file)
        return REFUSE(problem, "unexpected argument '%s' after '%s'", word, words->file);
    *(words->command ? &words->file : &words->command) = word;
    return true;
}

static bool collect_words(int argc, char **argv, words_t *words, problem_t *problem)
{
    struct option known[FLAG_COUNT + 1] = {{0}};
    for (int i = 0; i < FLAG_COUNT; i++)
        known[i] = (struct option){flags[i].name + 2, flags[i].is_switch ? no_argument : required_argument, NULL,
                                   FIRST_FLAG_CODE + i};
    for (int at = optind, code; (code = getopt_long(argc, argv, "-:h", known, NULL)) != -1; at = optind) {
        if (code == ':')
            return REFUSE(problem, "%s needs a value", argv[at]);
        if (code == '?')
            return REFUSE(problem, "unknown or ambiguous option '%s'; see lattice --help", argv[at]);
        if (code != OPERAND_CODE)
            words->values[code == 'h' ? HELP : code - FIRST_FLAG_CODE] = optarg ? optarg : "";
        else if (!take_operand(words, optarg, problem))
            return false;
    }
    while (optind < argc)
        if (!take_operand(words, argv[optind++], problem))
            return false;
    return true;
}

static bool parse_value(int flag, const char *text, options_t *options, argument_error_t *error)
{
    static const char *const boundaries[] = {"antiperiodic", "periodic", NULL};
    static const char *const halos[] = {"faster", "copy", "in-place", NULL};
    const char *name = flags[flag].name;
    int choice = 0;
    switch (flag) {
    case GRID:
        return parse_list(name, text, NDIM, NDIM, options->grid, NULL, error);
    case DIMS:
        return parse_list(name, text, NDIM, NDIM, options->dims, NULL, error);
    case SPLIT:
        return parse_list(name, text, NDIM, NDIM, options->split, NULL, error);
    case RANKS:
        return parse_int(name, text, 1, INT_MAX, &options->ranks, error);
    case THREADS:
        return parse_int(name, text, 1, MAX_THREADS, &options->threads, error);
    case MAX_ITERATIONS:
        return parse_int(name, text, 1, INT_MAX, &options->max_iterations, error);
    case SWEEPS:
        return parse_int(name, text, 1, MAX_SWEEPS, &options->sweeps, error);
    case RANDOM:
    case SEED:
        return parse_uint64(name, text, &options->seed, error);
    case KAPPA:
        return parse_double(name, text, &options->kappa, error);
    case TOLERANCE:
        return parse_double(name, text, &options->tolerance, error);
    case BETA:
        return parse_double(name, text, &options->beta, error);
    case TIME_BC:
        if (!parse_choice(name, text, boundaries, &choice, error))
            return false;
        options->periodic_time = choice == 1;
        return true;
    case HALO:
        if (!parse_choice(name, text, halos, &choice, error))
            return false;
        options->halo = (halo_choice_t)choice;
        return true;
    default:
        return true;
    }
}

static bool parse_flags(const words_t *words, options_t *options, problem_t *problem)
{
    int command = 1 << options->command;
    argument_error_t error;
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        const char *text = words->values[flag];
        if (text && !(flags[flag].allowed_in & command))
            return REFUSE(problem, "%s does not take %s", command_names[options->command], flags[flag].name);
        if (text && !parse_value(flag, text, options, &error))
            return REFUSE(problem, "%s", error.text);
    }
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        if (!words->values[flag] && flags[flag].required_in & command)
            return REFUSE(problem, "%s needs %s", command_names[options->command], flags[flag].name);
    options->file = words->file;
    options->out = words->values[OUT];
    options->device = words->values[DEVICE] != NULL;
    options->graph = words->values[GRAPH] != NULL;
    options->pipelined = words->values[PIPELINED] != NULL;
    return true;
}

static bool check_field(const words_t *words, const options_t *options, problem_t *problem)
{
    if (options->command == GENERATE_COMMAND) {
        if (words->file)
            return REFUSE(problem, "unexpected argument '%s': generate writes to --out FILE", words->file);
    } else if (words->file) {
        if (words->values[RANDOM])
            return REFUSE(problem, "give either the file '%s' or --random, not both", words->file);
        if (!words->values[DIMS])
            return true;
    } else if (!words->values[RANDOM] || !words->values[DIMS]) {
        return REFUSE(problem, "%s needs a gauge file, or --random SEED with --dims X,Y,Z,T", words->command);
    }
    const int *dims = options->dims;
    return gauge_header_set_dims(&(gauge_header_t){0}, (int64_t[]){dims[0], dims[1], dims[2], dims[3]}, problem);
}

static bool check_physics(const words_t *words, const options_t *options, problem_t *problem)
{
    if (options->tolerance <= 0 || options->tolerance >= 1)
        return REFUSE(problem, "--tolerance must lie between 0 and 1, not at %s", words->values[TOLERANCE]);
    if (options->graph && !options->device)
        return REFUSE(problem, "--graph replays kernels on a GPU, so it needs --device");
    if (options->device && options->halo == HALO_IN_PLACE)
        return REFUSE(problem, "--halo in-place is for fields on the host, so not with --device");
    if (options->beta < 0 || options->beta > 1e12)
        return REFUSE(problem, "--beta must be from 0 to 1e12, not %s", words->values[BETA]);
    if (options->out && options->out[0] == '\0')
        return REFUSE(problem, "--out needs a file name");
    for (int mu = 0; mu < NDIM && options->command == GENERATE_COMMAND; mu++)
        if (options->dims[mu] % 2 != 0)
            return REFUSE(problem,
                          "--dims %s: the heat bath updates even and odd sites in turn, so extents must be even",
                          words->values[DIMS]);
    return true;
}

static bool multiply_out(const words_t *words, int flag, const int *factors, int *product, problem_t *problem)
{
    *product = 1;
    for (int mu = 0; mu < NDIM; mu++)
        if (__builtin_mul_overflow(*product, factors[mu], product))
            return REFUSE(problem, "%s %s takes more than %d ranks", flags[flag].name, words->values[flag], INT_MAX);
    return true;
}

static bool count_ranks(const words_t *words, options_t *options, problem_t *problem)
{
    int grid_ranks = 0;
    if (!multiply_out(words, SPLIT, options->split, &options->sub_grids, problem) ||
        !multiply_out(words, GRID, options->grid, &grid_ranks, problem))
        return false;
    if (!words->values[GRID])
        return true;
    if (words->values[RANKS] && options->ranks != grid_ranks)
        return REFUSE(problem, "--grid %s has %d ranks, but --ranks is %d", words->values[GRID], grid_ranks,
                      options->ranks);
    options->ranks = grid_ranks;
    for (int mu = 0; mu < NDIM; mu++)
        if (options->grid[mu] % options->split[mu] != 0)
            return REFUSE(problem, "--split %s does not divide --grid %s", words->values[SPLIT], words->values[GRID]);
    return true;
}

bool options_parse(int argc, char **argv, options_t *options, problem_t *problem)
{
    *options = (options_t){.seed = 1, .threads = 1, .split = {1, 1, 1, 1}, .tolerance = 1e-13, .max_iterations = 50000};
    words_t words = {0};
    if (!collect_words(argc, argv, &words, problem))
        return false;
    options->help = words.values[HELP] != NULL;
    if (options->help)
        return true;
    if (!words.command)
        return REFUSE(problem, "give a command: plaquette, pion or generate; see lattice --help");
    int command = 0;
    argument_error_t error;
    if (!parse_choice("the command", words.command, command_names, &command, &error))
        return REFUSE(problem, "%s", error.text);
    options->command = (command_t)command;
    return parse_flags(&words, options, problem) && check_field(&words, options, problem) &&
           check_physics(&words, options, problem) && count_ranks(&words, options, problem);
}
