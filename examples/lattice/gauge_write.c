/* Writes a NERSC file.
 *
 * Ranks don't write their own sites. An NFS client rounds a write out to whole pages, so two hosts that write into one
 * page can overwrite each other's bytes with zeros. The file is therefore cut into stripes of whole pages, and each
 * stripe is gathered on one rank, its writer. Up to MOST_WRITERS hosts have one writer each, and take stripes in turn.
 */
#include "checksum.h"
#include "gauge.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <output_file.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STRIPE_BYTES = 4 << 20, MOST_WRITERS = 8, SITE_BYTES = sizeof(site_links_t) };

/* A stripe may start and end within a site. */
enum { MOST_STRIPE_SITES = STRIPE_BYTES / SITE_BYTES + 2 };

typedef struct {
    uint64_t global_site;
    unsigned char bytes[SITE_BYTES];
} encoded_site_t;

typedef struct {
    job_t *job;
    const gauge_t *gauge;
    /* Rank 0 creates the draft, a temporary file that replaces the user's once it is complete, and tells the others its
     * name. */
    output_file_t file;
    bool has_draft;
    char header[1024];
    uint64_t header_bytes, file_bytes;
    int writers[MOST_WRITERS], writer_count;
    int32_t next_site; /* this rank's first site that isn't yet wholly in a finished stripe */
    encoded_site_t *sent;
    /* On writers only: */
    int fd;
    size_t *received_bytes; /* how many bytes of the current stripe's sites come from each rank */
    encoded_site_t *received;
    unsigned char *stripe;
} writing_t;

static void note_failure(writing_t *writing, int error)
{
    problem_set(&writing->job->problem, "%s: cannot write it: %s", writing->file.path, strerror(error));
}

static void encode_site(const site_links_t *site, unsigned char *bytes)
{
    uint64_t reals[sizeof *site / sizeof(double)];
    memcpy(reals, site, sizeof reals);
    for (size_t i = 0; i < sizeof reals; i++)
        bytes[i] = (unsigned char)(reals[i / 8] >> (56 - 8 * (i % 8)));
}

static int compute_checksum(comm_t *comm, const gauge_t *gauge, uint32_t *sums)
{
    const gauge_header_t format = {
        .real_bytes = 8, .rows = COLORS, .big_endian = true, .checksum_kind = CHECKSUM_NERSC};
    for (int32_t site = 0; site < gauge->geometry.sites; site++) {
        unsigned char bytes[SITE_BYTES];
        encode_site(&gauge->links[site], bytes);
        checksum_add_site(&format, geometry_global_site(&gauge->geometry, site), bytes, sums);
    }
    return checksum_combine(comm, &format, sums);
}

/* The header has no date, host or grid, so that equal fields make equal files. */
static void format_header(writing_t *writing, const observables_t *observables, uint32_t checksum)
{
    const int *lattice = writing->gauge->geometry.lattice;
    writing->header_bytes = (uint64_t)snprintf(
        writing->header, sizeof writing->header,
        "BEGIN_HEADER\nHDR_VERSION = 1.0\nDATATYPE = 4D_SU3_GAUGE_3x3\nSTORAGE_FORMAT = 1.0\n"
        "DIMENSION_1 = %d\nDIMENSION_2 = %d\nDIMENSION_3 = %d\nDIMENSION_4 = %d\n"
        "LINK_TRACE = %.15f\nPLAQUETTE = %.15f\n"
        "BOUNDARY_1 = PERIODIC\nBOUNDARY_2 = PERIODIC\nBOUNDARY_3 = PERIODIC\nBOUNDARY_4 = PERIODIC\n"
        "CHECKSUM = %08" PRIx32 "\nENSEMBLE_ID = quenched\nSEQUENCE_NUMBER = 1\nCREATOR = latcomm\n"
        "FLOATING_POINT = IEEE64BIG\nEND_HEADER\n",
        FOUR(lattice), observables->link_trace, observables->plaquette, checksum);
    writing->file_bytes = writing->header_bytes + (uint64_t)box_volume(lattice) * SITE_BYTES;
}

/* Chooses the writers, and returns whether this rank is one. They are the lowest ranks of the first hosts, so rank 0 is
 * always one. */
static bool choose_writers(writing_t *writing)
{
    comm_t *comm = writing->job->comm;
    bool is_writer = false;
    for (int rank = 0; rank < comm_size(comm) && writing->writer_count < MOST_WRITERS; rank++) {
        bool is_new_host = true;
        for (int i = 0; i < writing->writer_count; i++)
            is_new_host = is_new_host && comm_host_of(comm, writing->writers[i]) != comm_host_of(comm, rank);
        if (is_new_host)
            writing->writers[writing->writer_count++] = rank;
        is_writer = is_writer || (is_new_host && rank == comm_rank(comm));
    }
    return is_writer;
}

/* Creates the draft, and opens it on every writer. */
static int open_draft(writing_t *writing)
{
    job_t *job = writing->job;
    output_file_t *file = &writing->file;
    if (comm_rank(job->comm) == 0) {
        writing->has_draft = output_file_begin(file, file->path);
        if (!writing->has_draft)
            problem_set(&job->problem, "%s", file->error);
        else if (file->is_stream)
            problem_set(&job->problem, "%s: cannot replace it: not a regular file", file->path);
    }
    COMM_TRY(job_agree(job));
    COMM_TRY(comm_broadcast(job->comm, file->draft, sizeof file->draft, 0));
    if (choose_writers(writing) && (writing->fd = open(file->draft, O_WRONLY | O_CLOEXEC)) < 0)
        problem_set(&job->problem, "%s: cannot write it from %s: %s; the hosts must share its file system", file->path,
                    comm_host_name(job->comm, comm_rank(job->comm)), strerror(errno));
    return job_agree(job);
}

int gauge_check_writable(job_t *job, const char *path, const gauge_t *gauge)
{
    writing_t writing = {.job = job, .gauge = gauge, .file.path = path, .fd = -1};
    format_header(&writing, &(observables_t){-1, -1}, 0); /* negative values give the longest possible header */
    int status = open_draft(&writing);
    int error = status == COMM_OK && writing.has_draft ? posix_fallocate(writing.fd, 0, (off_t)writing.file_bytes) : 0;
    if (error)
        problem_set(&job->problem, "%s: cannot write it: no room for its %" PRIu64 " bytes: %s%s", path,
                    writing.file_bytes, strerror(error), error == EFBIG ? " (see ulimit -f)" : "");
    if (writing.fd >= 0)
        close(writing.fd);
    if (writing.has_draft)
        output_file_discard(&writing.file);
    COMM_TRY(status);
    if (misleading_extension(path, "nersc") && !error)
        job_log(job, "warning: %s will be a NERSC file, not %s as its name suggests", path,
                misleading_extension(path, "nersc"));
    return job_agree(job);
}

static int allocate_buffers(writing_t *writing)
{
    job_t *job = writing->job;
    int32_t sites = writing->gauge->geometry.sites;
    writing->sent = calloc(sites < MOST_STRIPE_SITES ? sites : MOST_STRIPE_SITES, sizeof *writing->sent);
    if (writing->fd >= 0) {
        writing->received_bytes = calloc(comm_size(job->comm), sizeof *writing->received_bytes);
        writing->received = calloc(MOST_STRIPE_SITES, sizeof *writing->received);
        writing->stripe = malloc(STRIPE_BYTES);
    }
    if (!writing->sent || (writing->fd >= 0 && !(writing->received_bytes && writing->received && writing->stripe)))
        note_failure(writing, ENOMEM);
    return job_agree(job);
}

/* Encodes this rank's sites that have a byte before `end` and are not yet wholly written, and returns their number.
 * A rank numbers its sites in the file's order, so they follow one another. */
static size_t encode_sites_before(writing_t *writing, uint64_t end)
{
    const gauge_t *gauge = writing->gauge;
    size_t count = 0;
    for (int32_t site = writing->next_site; site < gauge->geometry.sites; site++) {
        uint64_t global_site = geometry_global_site(&gauge->geometry, site);
        uint64_t offset = writing->header_bytes + global_site * SITE_BYTES;
        if (offset >= end)
            break;
        writing->sent[count].global_site = global_site;
        encode_site(&gauge->links[site], writing->sent[count++].bytes);
        if (offset + SITE_BYTES <= end)
            writing->next_site = site + 1;
    }
    return count;
}

/* Copies into the stripe [start, end) its part of the `count` bytes that belong at `offset` in the file. */
static void place(writing_t *writing, uint64_t start, uint64_t end, const void *bytes, uint64_t offset, uint64_t count)
{
    uint64_t from = offset > start ? offset : start, to = offset + count < end ? offset + count : end;
    if (from < to)
        memcpy(writing->stripe + (from - start), (const char *)bytes + (from - offset), to - from);
}

static void write_stripe(writing_t *writing, uint64_t start, uint64_t end)
{
    size_t bytes = 0;
    for (int rank = 0; rank < comm_size(writing->job->comm); rank++)
        bytes += writing->received_bytes[rank];
    place(writing, start, end, writing->header, 0, writing->header_bytes);
    for (const encoded_site_t *site = writing->received; site < writing->received + bytes / sizeof *site; site++)
        place(writing, start, end, site->bytes, writing->header_bytes + site->global_site * SITE_BYTES, SITE_BYTES);

    for (uint64_t at = start; at < end && !problem_found(&writing->job->problem);) {
        ssize_t written = pwrite(writing->fd, writing->stripe + (at - start), end - at, (off_t)at);
        if (written > 0)
            at += (uint64_t)written;
        else if (written == 0 || errno != EINTR)
            note_failure(writing, written == 0 ? ENOSPC : errno);
    }
}

static int fill_draft(writing_t *writing, const observables_t *observables)
{
    comm_t *comm = writing->job->comm;
    uint32_t sums[2] = {0};
    COMM_TRY(compute_checksum(comm, writing->gauge, sums));
    format_header(writing, observables, sums[0]);
    COMM_TRY(open_draft(writing));
    COMM_TRY(allocate_buffers(writing));
    for (uint64_t start = 0, end; start < writing->file_bytes; start = end) {
        end = start + STRIPE_BYTES < writing->file_bytes ? start + STRIPE_BYTES : writing->file_bytes;
        int writer = writing->writers[start / STRIPE_BYTES % writing->writer_count];
        size_t bytes = encode_sites_before(writing, end) * sizeof *writing->sent;
        COMM_TRY(comm_gather(comm, &bytes, writing->received_bytes, sizeof bytes, writer));
        COMM_TRY(comm_collective(comm, &COMM_COLLECTIVE(.kind = COMM_GATHERV, .send = writing->sent, .count = bytes,
                                                        .recv = writing->received, .root = writer,
                                                        .recv_counts = writing->received_bytes)));
        if (writer == comm_rank(comm) && writing->stripe)
            write_stripe(writing, start, end);
    }
    if (writing->fd >= 0 && fsync(writing->fd) != 0)
        note_failure(writing, errno);
    return COMM_OK;
}

int gauge_write(job_t *job, const char *path, const gauge_t *gauge, const observables_t *observables)
{
    writing_t writing = {.job = job, .gauge = gauge, .file.path = path, .fd = -1};
    int status = fill_draft(&writing, observables);
    if (writing.fd >= 0 && close(writing.fd) != 0)
        note_failure(&writing, errno);
    status = status == COMM_OK ? job_agree(job) : status;
    free(writing.sent);
    free(writing.received_bytes);
    free(writing.received);
    free(writing.stripe);
    if (writing.has_draft && status != COMM_OK)
        output_file_discard(&writing.file);
    COMM_TRY(status);
    if (writing.has_draft && !output_file_commit(&writing.file))
        problem_set(&job->problem, "%s", writing.file.error);
    return job_agree(job);
}
