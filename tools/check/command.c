#include "arguments.h"
#include "check/check.h"
#include "commands.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: LAUNCHER latcomm check [OPTION...]\n\n"
    "Tests every link between neighbours of a process grid with checked data, and prints\n"
    "hosts, devices, routes, latency and bandwidth. The exit code is 1 on a fault.\n\n"
    "  --grid X,Y,Z,T   ranks along each dimension, x fastest (default: chosen)\n"
    "  --bytes N        size of the messages that measure bandwidth (default 1048576)\n"
    "  --slow-factor F  flag links F times slower than the median of similar ones (default 4)\n"
    "  --strict         count a flagged link as a fault\n"
    "  --links          list every link\n"
    "  --timeout S      seconds after which a wait is a fault (default: COMM_TIMEOUT, else 60)\n";

static bool read_above(const char *option, double least, double *value, argument_error_t *error)
{
    if (!parse_double(option, optarg, value, error))
        return false;
    snprintf(error->text, sizeof error->text, "%s is %g; expected more than %g", option, *value, least);
    return *value > least;
}

int check_command(int argc, char **argv)
{
    static const struct option flags[] = {
        {"grid", required_argument, NULL, 'g'},    {"bytes", required_argument, NULL, 'b'},
        {"timeout", required_argument, NULL, 't'}, {"slow-factor", required_argument, NULL, 'f'},
        {"strict", no_argument, NULL, 's'},        {"links", no_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},          {0}};
    check_options_t options = {.bytes = 1 << 20, .slow_factor = 4};
    const char *timeout = getenv("COMM_TIMEOUT"); /* the library treats a blank value as unset */
    comm_options_t library = COMM_OPTIONS(.timeout = timeout && timeout[strspn(timeout, " \t\r\n")] ? 0 : 60);
    for (int letter; (letter = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        argument_error_t error;
        if (letter == '?')
            return suggest_help(argv[0]);
        if (letter == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        options.strict |= letter == 's';
        options.lists_links |= letter == 'l';
        if ((letter == 'g' && !parse_list("--grid", optarg, CHECK_DIMS, CHECK_DIMS, options.dims, NULL, &error)) ||
            (letter == 'b' && !parse_int("--bytes", optarg, 1 << 10, 1 << 30, &options.bytes, &error)) ||
            (letter == 't' && !read_above("--timeout", 0, &library.timeout, &error)) ||
            (letter == 'f' && !read_above("--slow-factor", 1, &options.slow_factor, &error)))
            return usage_error(argv[0], "%s", error.text);
    }
    if (optind < argc)
        return usage_error(argv[0], "unexpected argument '%s'", argv[optind]);
    return comm_run(NULL, NULL, &library, check_job, &options);
}
