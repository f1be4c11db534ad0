/* Reading a text file line by line. It may start with a byte order mark, and its lines may end with LF, CRLF or CR. */
#ifndef LATCOMM_TEXT_FILE_H
#define LATCOMM_TEXT_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { LONGEST_LINE = 64 << 20, RECORDING_VERSION = 1 };

/* Calls that return false leave a sentence here. */
typedef struct {
    char text[PATH_MAX + 1024];
} fault_t;

__attribute__((format(printf, 2, 3))) void set_fault(fault_t *fault, const char *format, ...);

typedef struct {
    FILE *stream;
    const char *path;
    fault_t *fault;
    uint64_t number; /* the number of the line that was read last */
    bool failed;
    /* The file began with the heading of a COMM_TRACE recording. A last line without a line end was then cut short, and
     * is ignored. */
    bool is_recording;
    bool has_hole; /* a recording ended at a NUL byte, as in blocks that a crash left unwritten */
    char *line;
    size_t capacity;
} text_file_t;

/* Opens a file for reading. It takes regular files only, since traces are read more than once. `path` and `fault` must
 * outlive `file`. Call text_close even if this fails. */
bool text_open(text_file_t *file, const char *path, fault_t *fault);
void text_close(text_file_t *file);

/* Returns the next line that is neither blank nor a comment, without leading blanks or its line end. Returns NULL at
 * the end of the file, and once file->failed is set. */
char *text_next(text_file_t *file);

/* Sets the file's fault to "PATH:LINE: TEXT", and sets file->failed. */
__attribute__((format(printf, 2, 3))) void text_set_fault(text_file_t *file, const char *format, ...);

/* These set the fault and evaluate to false, for `return fail(...)`. They are macros, so that static analysers see the
 * value. */
#define fail(fault, ...) (set_fault(fault, __VA_ARGS__), false)
#define text_fail(file, ...) (text_set_fault(file, __VA_ARGS__), false)

#endif
