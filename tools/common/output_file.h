/* Writing a file that the user named, without harming what is there.
 *
 * The new contents go into a draft, TARGET.partN, which takes the target's place only once it is complete. Symbolic
 * links are followed, also to a file that doesn't exist yet, and a read-only file is refused. A program should ignore
 * SIGXFSZ, so that `ulimit -f` makes a write fail instead of killing it and leaving the draft behind. */
#ifndef LATCOMM_OUTPUT_FILE_H
#define LATCOMM_OUTPUT_FILE_H

#include <limits.h>
#include <stdbool.h>

typedef struct {
    const char *path;          /* as the user gave it */
    char target[PATH_MAX];     /* where its symbolic links lead */
    char draft[PATH_MAX + 32]; /* the name to open and write */
    bool is_stream;            /* a pipe, a device or /dev/stdout, which has no draft: `draft` is then `path` */
    char error[2 * PATH_MAX];  /* after a call has returned false: a sentence that starts with the path */
} output_file_t;

/* Creates the empty draft. `path` must outlive `file`. After a success, call output_file_commit or
 * output_file_discard. */
bool output_file_begin(output_file_t *file, const char *path);

/* Puts the draft in the target's place. If that fails the draft is kept, and the error names it. */
bool output_file_commit(output_file_t *file);
void output_file_discard(const output_file_t *file);

/* Returns the path's extension, such as "svg", if that names a well-known format other than `extension`; else NULL. */
const char *misleading_extension(const char *path, const char *extension);

#endif
