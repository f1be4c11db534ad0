/* Writing text files. A call that fails leaves its error message in a fault_t. */
#ifndef LATCOMM_OUTPUT_H
#define LATCOMM_OUTPUT_H

#include "text_file.h"

#include <output_file.h>

/* Closes a file that was written, and tells whether all of it was. */
bool close_written(FILE *stream, const char *path, fault_t *fault);

/* Opens the draft of a file that the user named (see output_file.h), or returns NULL. */
FILE *output_open(output_file_t *file, const char *path, fault_t *fault);

/* Closes the draft. If `is_complete` is true and every write succeeded, the draft replaces the user's file. Otherwise
 * it is removed, and the result is false. */
bool output_close(output_file_t *file, FILE *stream, bool is_complete, fault_t *fault);

#endif
