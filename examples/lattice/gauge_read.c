/* Rank 0 reads the header for all, and then each rank reads its own sites. */
#include "block_file.h"
#include "checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Mapping lets the parsers follow a chain of records while touching only the pages that hold headers. */
static bool read_header(int fd, gauge_header_t *header, problem_t *problem)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return REFUSE(problem, "not a regular file");
    size_t length = (size_t)status.st_size;
    if (length == 0)
        return gauge_header_parse((text_t){0}, header, problem);
    void *file = mmap(NULL, length, PROT_READ, MAP_PRIVATE, fd, 0);
    if (file == MAP_FAILED)
        return REFUSE(problem, "cannot read it: %s", strerror(errno));
    bool parsed = gauge_header_parse((text_t){file, length}, header, problem);
    munmap(file, length);
    return parsed;
}

static double decode_real(const gauge_header_t *header, const unsigned char **cursor)
{
    const unsigned char *bytes = *cursor;
    *cursor += header->real_bytes;
    if (header->real_bytes == 4) {
        union {
            uint32_t bits;
            float value;
        } narrow = {(uint32_t)load_unsigned(bytes, 4, header->big_endian)};
        return narrow.value;
    }
    union {
        uint64_t bits;
        double value;
    } wide = {load_unsigned(bytes, 8, header->big_endian)};
    return wide.value;
}

static void decode_site(const gauge_header_t *header, const unsigned char *bytes, site_links_t *site)
{
    for (int mu = 0; mu < NDIM; mu++) {
        su3_t *link = &site->link[mu];
        for (int row = 0; row < header->rows; row++)
            for (int column = 0; column < COLORS; column++) {
                link->e[row][column].re = decode_real(header, &bytes);
                link->e[row][column].im = decode_real(header, &bytes);
            }
        if (header->rows == 2)
            su3_complete_third_row(link);
    }
}

static bool read_block(int fd, gauge_t *gauge, uint32_t *sums)
{
    const gauge_header_t *header = &gauge->header;
    for (run_t run = {0}; run_next(&run, &gauge->geometry);) {
        if (!run_transfer(&run, fd, header, false))
            return false;
        for (int32_t i = 0; i < run.count; i++) {
            const unsigned char *bytes = run.bytes + i * gauge_header_site_bytes(header);
            checksum_add_site(header, run.first_global + i, bytes, sums);
            decode_site(header, bytes, &gauge->links[run.first + i]);
        }
    }
    return true;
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
    if (fd >= 0 && comm_rank(job->comm) == 0 && !read_header(fd, &gauge->header, &fault))
        problem_set(&job->problem, "%s: %s", path, fault.text);
    COMM_TRY(job_agree(job));
    COMM_TRY(comm_broadcast(job->comm, &gauge->header, sizeof gauge->header, 0));
    COMM_TRY(gauge_create(job, options, gauge->header.dims, gauge));

    uint32_t sums[2] = {0};
    if (!read_block(fd, gauge, sums))
        problem_set(&job->problem, "%s: rank %d cannot read its links: %s", path, comm_rank(job->comm),
                    strerror(errno));
    COMM_TRY(job_agree(job));
    COMM_TRY(checksum_combine(job->comm, &gauge->header, sums));
    check_sums(path, &gauge->header, sums, &job->problem);
    check_finite(path, gauge, &job->problem);
    return job_agree(job);
}

int gauge_read(job_t *job, const options_t *options, gauge_t *gauge)
{
    int fd = open(options->file, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* or a named pipe would block here */
    if (fd < 0)
        problem_set(&job->problem, "%s: cannot open it: %s", options->file, strerror(errno));
    int status = read_open_file(job, options, fd, gauge);
    if (fd >= 0)
        close(fd);
    return status;
}
