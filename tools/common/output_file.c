#include "output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 }; /* Linux's own limit */

static bool refuse(output_file_t *file, const char *reason)
{
    snprintf(file->error, sizeof file->error, "%s: cannot write it: %s", file->path, reason);
    return false;
}

/* /dev/stdout and its like lead to a file that is already open, and that must not be replaced. */
static bool names_a_descriptor(const char *path)
{
    return strncmp(path, "/proc/self/fd/", strlen("/proc/self/fd/")) == 0 ||
           strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0;
}

/* Follows the symbolic links from file->path, and puts the final name in file->target. realpath won't do, since it
 * fails on a link whose target doesn't exist yet. */
static bool follow_links(output_file_t *file)
{
    char next[PATH_MAX];
    const char *name = file->path;
    for (size_t links = 0, kept = 0; links <= MOST_LINKS; links++) {
        if (kept + strlen(name) >= sizeof file->target)
            return refuse(file, strerror(ENAMETOOLONG));
        memcpy(file->target + kept, name, strlen(name) + 1);
        ssize_t length = names_a_descriptor(file->target) ? -1 : readlink(file->target, next, sizeof next - 1);
        if (length < 0)
            return true;
        next[length] = '\0';
        name = next;
        const char *slash = strrchr(file->target, '/'); /* a relative link starts from its own directory */
        kept = next[0] == '/' || !slash ? 0 : (size_t)(slash - file->target) + 1;
    }
    return refuse(file, strerror(ELOOP));
}

static bool create_draft(output_file_t *file, mode_t mode)
{
    for (int attempt = 0;; attempt++) {
        snprintf(file->draft, sizeof file->draft, "%s.part%d", file->target, attempt);
        int fd = open(file->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd >= 0) {
            close(fd);
            return true;
        }
        if (errno != EEXIST)
            return refuse(file, strerror(errno));
    }
}

bool output_file_begin(output_file_t *file, const char *path)
{
    *file = (output_file_t){.path = path};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return refuse(file, strerror(errno));
    if (exists && S_ISDIR(old.st_mode))
        return refuse(file, "it is a directory, not a regular file");
    if (!follow_links(file))
        return false;
    file->is_stream = exists && (!S_ISREG(old.st_mode) || names_a_descriptor(file->target));
    if (file->is_stream) {
        snprintf(file->draft, sizeof file->draft, "%s", path);
        return true;
    }
    /* Renaming the draft would replace even a read-only file, since that needs only the directory's permission. So the
     * file's own permission is checked here. Its mode bits are tested too, since faccessat lets root write anything. */
    if (exists && (!(old.st_mode & 0222) || faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0))
        return refuse(file, "the file is read-only");
    return create_draft(file, exists ? (old.st_mode & 0666) | 0600 : 0666);
}

bool output_file_commit(output_file_t *file)
{
    if (file->is_stream || rename(file->draft, file->target) == 0)
        return true;
    snprintf(file->error, sizeof file->error, "%s: cannot replace it: %s; the new contents are in %s", file->path,
             strerror(errno), file->draft);
    return false;
}

void output_file_discard(const output_file_t *file)
{
    if (!file->is_stream)
        unlink(file->draft);
}

const char *misleading_extension(const char *path, const char *extension)
{
    static const char *const known[] = {"svg",  "png",  "jpg",    "jpeg", "gif",   "pdf", "eps",  "ps",      "html",
                                        "json", "csv",  "xml",    "gz",   "xz",    "zip", "otf2", "pftrace", "nsys-rep",
                                        "lime", "ildg", "scidac", "milc", "nersc", "h5",  "hdf5", "npy"};
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < sizeof known / sizeof *known; i++)
        if (strcasecmp(dot + 1, known[i]) == 0 && strcasecmp(dot + 1, extension) != 0)
            return dot + 1;
    return NULL;
}
