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

/* Prints what is wrong with the command line and a hint to try --help, and returns EXIT_USAGE. */
__attribute__((format(printf, 2, 3))) int usage_error(const char *command, const char *format, ...);

/* Prints only the hint to try --help, and returns EXIT_USAGE. Use it where getopt_long has printed the error. */
int suggest_help(const char *command);

/* Handles the results 'h' and '?' of getopt_long. For 'h' it prints `usage` and returns EXIT_SUCCESS. For '?' it calls
 * suggest_help. */
int help_or_suggest(int letter, const char *command, const char *usage);

typedef struct {
    char text[COMM_MAX_DIMS * 12];
} shape_t;

/* Formats extents as text, such as "8x8x8x16". */
shape_t shape(const int *extents, int ndim);

#endif
