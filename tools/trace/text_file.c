#include "text_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define HEADING "# latcomm recording "
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void set_fault(fault_t *fault, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(fault->text, sizeof fault->text, format, values);
    va_end(values);
}

void text_set_fault(text_file_t *file, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    for (char *letter = text; *letter; letter++)
        if ((unsigned char)*letter < ' ')
            *letter = '?';
    file->failed = true;
    set_fault(file->fault, "%s:%" PRIu64 ": %s", file->path, file->number, text);
}

bool text_open(text_file_t *file, const char *path, fault_t *fault)
{
    *file = (text_file_t){.path = path, .fault = fault, .failed = true};
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(fault, "%s: not a regular file", path);
    file->stream = fopen(path, "re");
    file->failed = !file->stream;
    return file->stream || fail(fault, "%s: %s", path, strerror(errno));
}

void text_close(text_file_t *file)
{
    if (file->stream)
        fclose(file->stream);
    free(file->line);
    file->stream = NULL;
    file->line = NULL;
}

static bool grow(text_file_t *file)
{
    size_t capacity = file->capacity ? 2 * file->capacity : 256;
    char *line = capacity <= LONGEST_LINE ? realloc(file->line, capacity) : NULL;
    if (!line)
        return text_fail(file, "the line is too long; the limit is %d bytes", LONGEST_LINE);
    file->line = line;
    file->capacity = capacity;
    return true;
}

/* A line ends with LF, CRLF or CR. */
static bool read_line(text_file_t *file)
{
    size_t length = 0;
    file->number++;
    for (int letter = getc_unlocked(file->stream);; letter = getc_unlocked(file->stream)) {
        if (length == file->capacity && !grow(file))
            return false;
        file->line[length] = '\0';
        if (letter == '\r' && (letter = getc_unlocked(file->stream)) != '\n') {
            ungetc(letter, file->stream);
            return true;
        }
        if (letter == '\n')
            return true;
        if (letter == EOF && ferror(file->stream))
            return text_fail(file, "%s", strerror(errno));
        if (letter == EOF)
            return length > 0 && !file->is_recording;
        if (letter == '\0') {
            file->has_hole = file->is_recording;
            return !file->is_recording && text_fail(file, "a NUL byte: this is not ASCII or UTF-8 text");
        }
        file->line[length++] = (char)letter;
    }
}

char *text_next(text_file_t *file)
{
    while (!file->failed && read_line(file)) {
        char *line = file->line;
        if (file->number == 1 && strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            line += strlen(BYTE_ORDER_MARK);
        if (file->number == 1 && strncmp(line, HEADING, strlen(HEADING)) == 0) {
            file->is_recording = true;
            if (strtol(line + strlen(HEADING), NULL, 10) != RECORDING_VERSION)
                text_set_fault(file, "the recording has format version %.20s, and this latcomm reads version %d",
                               line + strlen(HEADING), RECORDING_VERSION);
        }
        line += strspn(line, " \t");
        if (*line && *line != '#')
            return line;
    }
    return NULL;
}
