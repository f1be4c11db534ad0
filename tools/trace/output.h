/* Writing text files, with failures as faults. */
#ifndef LATCOMM_OUTPUT_H
#define LATCOMM_OUTPUT_H

#include "text_file.h"

#include <output_file.h>

/* Closes a file that was written, and tells whether all of it was. */
bool close_written(FILE *stream, const char *path, fault_t *fault);

/* Opens the draft of a file that the user named (see output_file.h), or returns NULL. */
FILE *output_open(output_file_t *file, const char *path, fault_t *fault);

/* Closes the draft. It replaces the file only if the caller `is_complete` and every write succeeded. */
bool output_close(output_file_t *file, FILE *stream, bool is_complete, fault_t *fault);

#endif
