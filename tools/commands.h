/* The subcommands of `latcomm`. Each gets its own name, as "latcomm plan", in argv[0], and returns an exit code. */
#ifndef LATCOMM_COMMANDS_H
#define LATCOMM_COMMANDS_H

#include "comm.h"

enum { EXIT_USAGE = 2 };

int bench_command(int argc, char **argv);
int check_command(int argc, char **argv);
int plan_command(int argc, char **argv);
int predict_command(int argc, char **argv);
int replay_command(int argc, char **argv);
int timeline_command(int argc, char **argv);

/* Prints the fault and where help is, and returns EXIT_USAGE. */
__attribute__((format(printf, 2, 3))) int usage_error(const char *command, const char *format, ...);

/* The same once getopt_long has printed the fault. */
int suggest_help(const char *command);

/* For getopt_long's 'h' or '?': prints `usage`, or as suggest_help. */
int help_or_suggest(int letter, const char *command, const char *usage);

typedef struct {
    char text[COMM_MAX_DIMS * 12];
} shape_t;

/* "8x8x8x16" */
shape_t shape(const int *extents, int ndim);

#endif
