/* Writes a text file through a buffer of a fixed size. The file only ever holds whole lines. */
#ifndef LC_LINES_H
#define LC_LINES_H

#include <stddef.h>
#include <stdint.h>

enum { LC_LINES_BYTES = 64 << 10, LC_NUMBER_BYTES = 21 };

typedef struct {
    int file;
    int error;               /* the errno of the first failure, after which nothing more is written; or 0 */
    uint64_t written, limit; /* the bytes in the file so far, and the most that `ulimit -f` allows */
    char *buffer, *end;
} lc_lines_t;

/* Creates a new file, for lines of up to `longest` bytes. Returns 0 or an errno value. Call lc_lines_close afterwards,
 * even if this fails. */
int lc_lines_open(lc_lines_t *lines, const char *path, size_t longest);
void lc_lines_flush(lc_lines_t *lines);
void lc_lines_close(lc_lines_t *lines);

void lc_lines_put_text(lc_lines_t *lines, const char *text);

/* Writes a blank, and then the number. */
void lc_lines_put_number(lc_lines_t *lines, int64_t number);

/* Writes a blank, and then the name. Control characters and '%' are written as %XX, in hexadecimal. */
void lc_lines_put_name(lc_lines_t *lines, const char *name);

static inline void lc_lines_end_line(lc_lines_t *lines)
{
    *lines->end++ = '\n';
    if (lines->end - lines->buffer >= LC_LINES_BYTES)
        lc_lines_flush(lines);
}

#endif
