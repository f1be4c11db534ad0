#include "output.h"

#include <errno.h>
#include <string.h>

bool close_written(FILE *stream, const char *path, fault_t *fault)
{
    bool is_whole = !ferror(stream);
    return (fclose(stream) == 0 && is_whole) || fail(fault, "%s: %s", path, strerror(errno));
}

FILE *output_open(output_file_t *file, const char *path, fault_t *fault)
{
    if (!output_file_begin(file, path)) {
        set_fault(fault, "%s", file->error);
        return NULL;
    }
    FILE *stream = fopen(file->draft, "we");
    if (!stream) {
        set_fault(fault, "%s: %s", path, strerror(errno));
        output_file_discard(file);
    }
    return stream;
}

bool output_close(output_file_t *file, FILE *stream, bool is_complete, fault_t *fault)
{
    if (close_written(stream, file->path, fault) && is_complete)
        return output_file_commit(file) || fail(fault, "%s", file->error);
    output_file_discard(file);
    return false;
}
