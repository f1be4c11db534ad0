/* Rank 0 reads the header for all, and then each rank reads its own sites. */
#include "checksum.h"
#include "gauge.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SITES_PER_READ = 256 };

/* Parses the header of an open file. The file is mapped, so that the parsers can follow a chain of records while
 * touching only the pages that hold headers. */
static bool read_header(int fd, const int *given_dims, gauge_header_t *header, problem_t *problem)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return REFUSE(problem, "not a regular file");
    size_t length = (size_t)status.st_size;
    if (length == 0)
        return gauge_header_parse((text_t){0}, given_dims, header, problem);
    void *file = mmap(NULL, length, PROT_READ, MAP_PRIVATE, fd, 0);
    if (file == MAP_FAILED)
        return REFUSE(problem, "cannot read it: %s", strerror(errno));
    bool parsed = gauge_header_parse((text_t){file, length}, given_dims, header, problem);
    munmap(file, length);
    return parsed;
}

static void decode_site(const gauge_header_t *header, const unsigned char *bytes, site_links_t *site)
{
    for (int mu = 0; mu < NDIM; mu++) {
        su3_t *link = &site->link[mu];
        for (int row = 0; row < header->rows; row++)
            for (int column = 0; column < COLORS; column++, bytes += 2 * (size_t)header->real_bytes) {
                link->e[row][column].re = load_real(header, bytes);
                link->e[row][column].im = load_real(header, bytes + header->real_bytes);
            }
        if (header->rows == 2)
            su3_complete_third_row(link);
    }
}

/* Reads exactly `count` bytes at `offset`. On failure it returns false, with errno set. */
static bool read_fully(int fd, unsigned char *bytes, size_t count, uint64_t offset)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = pread(fd, bytes + done, count - done, (off_t)(offset + done));
        if (got == 0)
            errno = ENODATA; /* the file has shrunk since its header was read */
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

/* Reads this rank's links, and adds them to the checksum in `sums`. Each read takes a run of this rank's sites that
 * follow one another in the file too. */
static bool read_block(int fd, gauge_t *gauge, uint32_t *sums)
{
    const gauge_header_t *header = &gauge->header;
    const geometry_t *geometry = &gauge->geometry;
    size_t site_bytes = gauge_header_site_bytes(header);
    unsigned char bytes[MOST_SITES_PER_READ * sizeof(site_links_t)];
    for (int32_t first = 0, count; first < geometry->sites; first += count) {
        uint64_t first_global = geometry_global_site(geometry, first);
        for (count = 1; count < MOST_SITES_PER_READ && first + count < geometry->sites; count++)
            if (geometry_global_site(geometry, first + count) != first_global + count)
                break;
        if (!read_fully(fd, bytes, count * site_bytes, header->data_offset + first_global * site_bytes))
            return false;
        for (int32_t i = 0; i < count; i++) {
            checksum_add_site(header, first_global + i, bytes + i * site_bytes, sums);
            decode_site(header, bytes + i * site_bytes, &gauge->links[first + i]);
        }
    }
    return true;
}

/* Collective. Each rank reads its links, and `sums` becomes the checksum of the whole lattice. */
static int read_links(job_t *job, const char *path, int fd, gauge_t *gauge, uint32_t *sums)
{
    sums[0] = sums[1] = 0;
    if (!read_block(fd, gauge, sums))
        problem_set(&job->problem, "%s: rank %d cannot read its links: %s", path, comm_rank(job->comm),
                    strerror(errno));
    COMM_TRY(job_agree(job));
    return checksum_combine(job->comm, &gauge->header, sums);
}

/* Collective. Programs disagree on the byte order that a NERSC header means, so a file whose checksum fails is read
 * again in the other order. If the checksum is then right, it replaces `sums`. */
static int try_other_byte_order(job_t *job, const char *path, int fd, gauge_t *gauge, uint32_t *sums)
{
    gauge_header_t *header = &gauge->header;
    uint32_t other[2];
    header->big_endian = !header->big_endian;
    COMM_TRY(read_links(job, path, fd, gauge, other));
    if (other[0] != header->checksum[0])
        return COMM_OK;
    sums[0] = other[0];
    if (!header->is_byte_order_guessed)
        job_log(job, "warning: %s is read as %s-endian: its checksum says so, against its FLOATING_POINT line", path,
                header->big_endian ? "big" : "little");
    return COMM_OK;
}

static void check_sums(const char *path, const gauge_header_t *header, const uint32_t *sums, problem_t *problem)
{
    const uint32_t *stated = header->checksum;
    if (sums[0] == stated[0] && sums[1] == stated[1])
        return;
    if (header->checksum_kind == CHECKSUM_NERSC)
        problem_set(problem, "%s: damaged: its checksum is %08" PRIx32 ", but its links give %08" PRIx32, path,
                    stated[0], sums[0]);
    else
        problem_set(problem,
                    "%s: damaged: its checksum is %08" PRIx32 " %08" PRIx32 ", but its links give %08" PRIx32
                    " %08" PRIx32,
                    path, stated[0], stated[1], sums[0], sums[1]);
}

static void check_finite(const char *path, const gauge_t *gauge, problem_t *problem)
{
    for (int32_t site = 0; site < gauge->geometry.sites; site++)
        for (int mu = 0; mu < NDIM; mu++) {
            const su3_t *link = &gauge->links[site].link[mu];
            if (isfinite(su3_dot(link, link)))
                continue;
            int x[NDIM];
            geometry_global_coordinates(&gauge->geometry, site, x);
            problem_set(problem, "%s: damaged: the %c link at " FOUR_FORMAT " is not finite", path, "xyzt"[mu],
                        FOUR(x));
            return;
        }
}

static int read_open_file(job_t *job, const options_t *options, int fd, gauge_t *gauge)
{
    const char *path = options->file;
    problem_t fault = {{0}};
    if (fd >= 0 && comm_rank(job->comm) == 0 &&
        !read_header(fd, options->dims[0] ? options->dims : NULL, &gauge->header, &fault))
        problem_set(&job->problem, "%s: %s", path, fault.text);
    COMM_TRY(job_agree(job));
    COMM_TRY(comm_broadcast(job->comm, &gauge->header, sizeof gauge->header, 0));
    COMM_TRY(gauge_create(job, options, gauge->header.dims, gauge));

    uint32_t sums[2];
    COMM_TRY(read_links(job, path, fd, gauge, sums));
    if (gauge->header.checksum_kind == CHECKSUM_NERSC && sums[0] != gauge->header.checksum[0])
        COMM_TRY(try_other_byte_order(job, path, fd, gauge, sums));
    check_sums(path, &gauge->header, sums, &job->problem);
    check_finite(path, gauge, &job->problem);
    return job_agree(job);
}

int gauge_read(job_t *job, const options_t *options, gauge_t *gauge)
{
    int fd = open(options->file, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* without O_NONBLOCK, a named pipe would block */
    if (fd < 0)
        problem_set(&job->problem, "%s: cannot open it: %s", options->file, strerror(errno));
    int status = read_open_file(job, options, fd, gauge);
    if (fd >= 0)
        close(fd);
    return status;
}
