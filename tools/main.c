#include "commands.h"

#include <getopt.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"bench", bench_command, "time latcomm against plain MPI"},
    {"check", check_command, "test a job's links and routes before a long run"},
    {"plan", plan_command, "rank the process grids for a lattice and a machine"},
    {"predict", predict_command, "simulate a solver's scaling with SimGrid"},
    {"replay", replay_command, "run a recorded trace's communication again"},
    {"timeline", timeline_command, "turn a recording into a timeline for Perfetto"},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

int suggest_help(const char *command)
{
    fprintf(stderr, "Try '%s --help'.\n", command);
    return EXIT_USAGE;
}

int help_or_suggest(int letter, const char *command, const char *usage)
{
    if (letter != 'h')
        return suggest_help(command);
    fputs(usage, stdout);
    return EXIT_SUCCESS;
}

shape_t shape(const int *extents, int ndim)
{
    shape_t result = {""};
    for (int d = 0, used = 0; d < ndim; d++)
        used += snprintf(result.text + used, sizeof result.text - (size_t)used, d ? "x%d" : "%d", extents[d]);
    return result;
}

int usage_error(const char *command, const char *format, ...)
{
    char fault[512];
    va_list values;
    va_start(values, format);
    vsnprintf(fault, sizeof fault, format, values);
    va_end(values);
    fprintf(stderr, "%s: %s\n", command, fault);
    return suggest_help(command);
}

static void print_usage(FILE *stream)
{
    fputs("Usage: latcomm COMMAND [OPTION...]\n"
          "       latcomm --help | --version\n\n"
          "Commands, each with its own --help:\n",
          stream);
    for (int i = 0; i < COMMAND_COUNT; i++)
        fprintf(stream, "  %-10s %s\n", commands[i].name, commands[i].summary);
}

static int run_command(int argc, char **argv)
{
    for (int i = 0; i < COMMAND_COUNT; i++)
        if (strcasecmp(argv[0], commands[i].name) == 0) {
            static char full_name[32];
            snprintf(full_name, sizeof full_name, "latcomm %s", commands[i].name);
            argv[0] = full_name;
            optind = 0;
            return commands[i].run(argc, argv);
        }
    return usage_error("latcomm", "there is no command '%s'", argv[0]);
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}, {0}};
    switch (getopt_long(argc, argv, "+hV", options, NULL)) {
    case 'h':
        print_usage(stdout);
        return EXIT_SUCCESS;
    case 'V':
        puts("latcomm " LATCOMM_VERSION ", " LATCOMM_BACKEND " backend");
        return EXIT_SUCCESS;
    case '?':
        return suggest_help("latcomm");
    }
    if (optind < argc)
        return run_command(argc - optind, argv + optind);
    print_usage(stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN);              /* a write past `ulimit -f` then fails, and is reported */
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ); /* one write a line, which a launcher can't mix with other output */
    int code = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("latcomm: standard output could not be written\n", stderr);
        return EXIT_FAILURE;
    }
    return code;
}
