#include "trace/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int lc_lines_open(lc_lines_t *lines, const char *path, size_t longest)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    *lines = (lc_lines_t){.file = -1, .limit = limit.rlim_cur};
    lines->buffer = lines->end = malloc(LC_LINES_BYTES + longest);
    if (!lines->buffer)
        return lines->error = ENOMEM;
    lines->file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return lines->error = lines->file < 0 ? errno : 0;
}

/* Writes the buffer's first `bytes` to the file, and returns how many were written. It stops with an error at the
 * process's limit on file sizes, since a write beyond that raises a fatal signal. */
static size_t write_out(lc_lines_t *lines, size_t bytes)
{
    size_t done = 0, room = lines->limit - lines->written;
    while (done < bytes && !lines->error) {
        ssize_t count =
            done < room ? write(lines->file, lines->buffer + done, (bytes < room ? bytes : room) - done) : 0;
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            lines->error = count ? errno : EFBIG;
    }
    return done;
}

void lc_lines_flush(lc_lines_t *lines)
{
    size_t bytes = (size_t)(lines->end - lines->buffer);
    lines->end = lines->buffer;
    if (lines->error)
        return;
    size_t done = write_out(lines, bytes);
    while (done && lines->buffer[done - 1] != '\n')
        done--;
    lines->written += done;
    if (lines->error && ftruncate(lines->file, (off_t)lines->written) != 0)
        lines->error = errno; /* half a line stays in the file, which readers ignore */
}

void lc_lines_close(lc_lines_t *lines)
{
    if (!lines->buffer)
        return;
    lc_lines_flush(lines);
    if (lines->file >= 0 && close(lines->file) != 0 && !lines->error)
        lines->error = errno;
    free(lines->buffer);
    lines->buffer = lines->end = NULL;
}

void lc_lines_put_text(lc_lines_t *lines, const char *text)
{
    char *end = lines->end;
    while (*text)
        *end++ = *text++;
    lines->end = end;
}

/* The digits are made by hand, since printf would take most of a recording's time. */
void lc_lines_put_number(lc_lines_t *lines, int64_t number)
{
    char digits[2 * LC_NUMBER_BYTES] = {0}, *first = digits + LC_NUMBER_BYTES;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--first = '-';
    *--first = ' ';
    memcpy(lines->end, first, LC_NUMBER_BYTES);
    lines->end += digits + LC_NUMBER_BYTES - first;
}

void lc_lines_put_name(lc_lines_t *lines, const char *name)
{
    *lines->end++ = ' ';
    for (; *name; name++) {
        if ((unsigned char)*name < ' ' || *name == '%')
            lines->end += snprintf(lines->end, sizeof "%00", "%%%02X", (unsigned char)*name);
        else
            *lines->end++ = *name;
    }
}
