/* Each rank writes its own sites into a draft beside the target, and rank 0 renames the draft once all is on disk. */
#include "block_file.h"
#include "checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    char target[PATH_MAX]; /* with symbolic links resolved, so that they survive */
    char name[PATH_MAX + 32];
    bool created;
} draft_t;

static bool refuse_writing(const char *path, problem_t *problem)
{
    return REFUSE(problem, "%s: cannot write it: %s", path, strerror(errno));
}

static bool create_draft(const char *path, draft_t *draft, problem_t *problem)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT)
        return refuse_writing(path, problem);
    if (exists && !S_ISREG(old.st_mode))
        return REFUSE(problem, "%s: cannot replace it: not a regular file", path);
    if (!realpath(path, draft->target))
        snprintf(draft->target, sizeof draft->target, "%s", path);
    for (int attempt = 0; !draft->created; attempt++) {
        snprintf(draft->name, sizeof draft->name, "%s.part%d", draft->target, attempt);
        int fd =
            open(draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? (old.st_mode & 0666) | 0600 : 0666);
        if (fd < 0 && errno != EEXIST)
            return refuse_writing(path, problem);
        draft->created = fd >= 0;
        if (draft->created)
            close(fd);
    }
    return true;
}

int gauge_check_writable(job_t *job, const char *path)
{
    draft_t draft = {0};
    if (comm_rank(job->comm) == 0 && create_draft(path, &draft, &job->problem))
        unlink(draft.name);
    return job_agree(job);
}

static void encode_site(const site_links_t *site, unsigned char *bytes)
{
    uint64_t reals[sizeof *site / sizeof(double)];
    memcpy(reals, site, sizeof reals);
    for (size_t i = 0; i < sizeof reals; i++)
        bytes[i] = (unsigned char)(reals[i / 8] >> (56 - 8 * (i % 8)));
}

static int compute_checksum(comm_t *comm, const gauge_t *gauge, gauge_header_t *header)
{
    for (int32_t site = 0; site < gauge->geometry.sites; site++) {
        unsigned char bytes[sizeof(site_links_t)];
        encode_site(&gauge->links[site], bytes);
        checksum_add_site(header, geometry_global_site(&gauge->geometry, site), bytes, header->checksum);
    }
    return checksum_combine(comm, header, header->checksum);
}

/* No date, host or grid, so that equal fields make equal files. */
static int format_header(const gauge_header_t *header, const observables_t *observables, char *text, size_t room)
{
    return snprintf(text, room,
                    "BEGIN_HEADER\nHDR_VERSION = 1.0\nDATATYPE = 4D_SU3_GAUGE_3x3\nSTORAGE_FORMAT = 1.0\n"
                    "DIMENSION_1 = %d\nDIMENSION_2 = %d\nDIMENSION_3 = %d\nDIMENSION_4 = %d\n"
                    "LINK_TRACE = %.15f\nPLAQUETTE = %.15f\n"
                    "BOUNDARY_1 = PERIODIC\nBOUNDARY_2 = PERIODIC\nBOUNDARY_3 = PERIODIC\nBOUNDARY_4 = PERIODIC\n"
                    "CHECKSUM = %08" PRIx32 "\nENSEMBLE_ID = quenched\nSEQUENCE_NUMBER = 1\nCREATOR = latcomm\n"
                    "FLOATING_POINT = IEEE64BIG\nEND_HEADER\n",
                    FOUR(header->dims), observables->link_trace, observables->plaquette, header->checksum[0]);
}

static bool write_block(int fd, const gauge_t *gauge, const gauge_header_t *header)
{
    for (run_t run = {0}; run_next(&run, &gauge->geometry);) {
        for (int32_t i = 0; i < run.count; i++)
            encode_site(&gauge->links[run.first + i], run.bytes + i * sizeof(site_links_t));
        if (!run_transfer(&run, fd, header, true))
            return false;
    }
    return true;
}

static int fill_draft(job_t *job, const char *path, draft_t *draft, const gauge_t *gauge,
                      const observables_t *observables)
{
    gauge_header_t header = {.dims = {FOUR(gauge->geometry.lattice)},
                             .real_bytes = 8,
                             .rows = COLORS,
                             .big_endian = true,
                             .checksum_kind = CHECKSUM_NERSC};
    COMM_TRY(job_agree(job));
    COMM_TRY(comm_broadcast(job->comm, draft->name, sizeof draft->name, 0));
    COMM_TRY(compute_checksum(job->comm, gauge, &header));
    char text[1024];
    header.data_offset = (uint64_t)format_header(&header, observables, text, sizeof text);

    int fd = open(draft->name, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || (comm_rank(job->comm) == 0 && dprintf(fd, "%s", text) < 0) || !write_block(fd, gauge, &header) ||
        fsync(fd) != 0)
        refuse_writing(path, &job->problem);
    if (fd >= 0 && close(fd) != 0)
        refuse_writing(path, &job->problem);
    return job_agree(job);
}

int gauge_write(job_t *job, const char *path, const gauge_t *gauge, const observables_t *observables)
{
    draft_t draft = {0};
    if (comm_rank(job->comm) == 0)
        create_draft(path, &draft, &job->problem);
    int status = fill_draft(job, path, &draft, gauge, observables);
    if (draft.created && status != COMM_OK)
        unlink(draft.name);
    COMM_TRY(status);
    if (draft.created && rename(draft.name, draft.target) != 0)
        problem_set(&job->problem, "%s: cannot replace it: %s; the new field is in %s", path, strerror(errno),
                    draft.name);
    return job_agree(job);
}
