/* Values of command-line options, as people type them. Blanks around a value are ignored. */
#ifndef LATCOMM_ARGUMENTS_H
#define LATCOMM_ARGUMENTS_H

#include <stdbool.h>
#include <stdint.h>

/* Each call below returns false for a bad value, and leaves here a sentence that names `option`, the text and the
 * fault. None prints, so that a program can have one rank speak for all. */
typedef struct {
    char text[256];
} argument_error_t;

/* These parse a whole number. It is decimal, and may have an exponent, as in 1e5. */
bool parse_int(const char *option, const char *text, int least, int most, int *value, argument_error_t *error);
bool parse_uint64(const char *option, const char *text, uint64_t *value, argument_error_t *error);

/* Parses any finite number. */
bool parse_double(const char *option, const char *text, double *value, argument_error_t *error);

/* Parses a list of `fewest` to `most` positive whole numbers: 2,2,1,1 or 2x2x1x1 or 2X2X1X1 or "2 2 1 1". Unless
 * `count` is NULL, it gets the length of the list. */
bool parse_list(const char *option, const char *text, int fewest, int most, int *values, int *count,
                argument_error_t *error);

/* Finds `text` among `names`, in any letter case, and sets *index to its position. `names` ends with NULL. */
bool parse_choice(const char *option, const char *text, const char *const *names, int *index, argument_error_t *error);

#endif
