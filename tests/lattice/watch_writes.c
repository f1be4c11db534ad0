/* Linked into the lattice command with --wrap, to show the tests each of its writes.
 *
 * A write to a gauge file adds "pwrite OFFSET BYTES THREAD" to the file `writes`. Standard output and error become
 * unbuffered, as MPICH makes them, and a write to either that ends within a line adds "cut line". With FAIL_AT set,
 * writes from that offset on find the disk full. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names
int __real_main(int argc, char **argv);
int __wrap_main(int argc, char **argv);
ssize_t __wrap_pwrite(int fd, const void *bytes, size_t count, off_t offset);
ssize_t __wrap_pwrite64(int fd, const void *bytes, size_t count, off_t offset);

static int notes;

ssize_t __wrap_pwrite(int fd, const void *bytes, size_t count, off_t offset)
{
    const char *limit = getenv("FAIL_AT");
    if (limit && offset >= strtol(limit, NULL, 10)) {
        errno = ENOSPC;
        return -1;
    }
    dprintf(notes, "pwrite %lld %zu %ld\n", (long long)offset, count, syscall(SYS_gettid));
    return syscall(SYS_pwrite64, fd, bytes, count, offset);
}

ssize_t __wrap_pwrite64(int fd, const void *bytes, size_t count, off_t offset)
{
    return __wrap_pwrite(fd, bytes, count, offset);
}

static ssize_t write_to_stream(void *fd, const char *bytes, size_t count)
{
    if (count > 0 && bytes[count - 1] != '\n')
        dprintf(notes, "cut line\n");
    return write(*(const int *)fd, bytes, count);
}

static FILE *watched(int *fd)
{
    FILE *stream = fopencookie(fd, "w", (cookie_io_functions_t){.write = write_to_stream});
    if (!stream || setvbuf(stream, NULL, _IONBF, 0) != 0)
        abort();
    return stream;
}

int __wrap_main(int argc, char **argv)
{
    static int fds[] = {STDOUT_FILENO, STDERR_FILENO};
    notes = open("writes", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    stdout = watched(&fds[0]);
    stderr = watched(&fds[1]);
    return __real_main(argc, argv);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
