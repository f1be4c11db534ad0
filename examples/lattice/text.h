/* Bounded views of untrusted bytes, which need not end in a NUL. Comparisons ignore letter case. */
#ifndef LATTICE_TEXT_H
#define LATTICE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *start; /* NULL for something that wasn't found */
    size_t length;
} text_t;

/* text_head returns the first `length` bytes, or all if there are fewer. text_skip returns what follows those. */
text_t text_head(text_t text, size_t length);
text_t text_skip(text_t text, size_t length);

/* Returns the text without white space and NULs at either end. */
text_t text_trim(text_t text);

/* Returns the part of *rest before the first of `separators`, and moves *rest past that separator. */
text_t text_take(text_t *rest, const char *separators);

bool text_starts_with(text_t text, const char *prefix);
bool text_equals(text_t text, const char *word);

/* These parse a number, and return true only if the whole text is that one number. */
bool text_to_integer(text_t text, int base, int64_t *value);
bool text_to_checksum(text_t text, uint32_t *value);
bool text_to_real(text_t text, double *value);

/* A short copy that is safe to print: use it as text_show(text).string. */
typedef struct {
    char string[64];
} shown_text_t;
shown_text_t text_show(text_t text);

#endif
