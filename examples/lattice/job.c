#include "job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CACHE_LINE = 64, LONGEST_LINE = 8192 };

struct allocation {
    struct allocation *next;
    _Alignas(CACHE_LINE) char data[];
};

/* A launcher forwards each write as it comes, so a line that takes two writes can be cut by other output. */
static bool print_line(FILE *stream, const char *prefix, const char *text)
{
    char line[LONGEST_LINE + 16];
    snprintf(line, sizeof line, "%s%s\n", prefix, text);
    return fputs(line, stream) != EOF && fflush(stream) == 0;
}

static bool format_line(FILE *stream, const char *format, va_list values)
{
    char text[LONGEST_LINE];
    return vsnprintf(text, sizeof text, format, values) >= 0 && print_line(stream, "", text);
}

int job_agree(job_t *job)
{
    int32_t speaker = problem_found(&job->problem) ? comm_rank(job->comm) : INT32_MAX;
    COMM_TRY(comm_allreduce(job->comm, &speaker, 1, COMM_INT32, COMM_MIN));
    if (speaker == INT32_MAX)
        return COMM_OK;
    if (speaker == comm_rank(job->comm))
        print_line(stderr, "lattice: ", job->problem.text);
    /* A launcher may kill the job as soon as one rank exits, so none leaves before the message is out. */
    COMM_TRY(comm_barrier(job->comm));
    return JOB_FAILED;
}

int job_check(job_t *job, int status)
{
    if (status != COMM_OK)
        problem_set(&job->problem, "%s", comm_error());
    return job_agree(job);
}

static double host_bytes(void)
{
    return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}

static void note_lack_of_memory(job_t *job)
{
    problem_set(&job->problem, "out of memory: the ranks on %s need at least %.3g GB, and it has %.3g GB in all",
                comm_host_name(job->comm, comm_rank(job->comm)), job->allocated_bytes * comm_host_size(job->comm) / 1e9,
                host_bytes() / 1e9);
}

/* Linux would grant more memory than the host has, and kill the job without a message once it is used. */
bool job_count_memory(job_t *job, double bytes)
{
    job->allocated_bytes += bytes;
    bool fits = job->allocated_bytes * comm_host_size(job->comm) <= host_bytes();
    if (!fits)
        note_lack_of_memory(job);
    return fits;
}

void *job_allocate(job_t *job, size_t count, size_t element_bytes)
{
    void *memory = NULL;
    if (!job_count_memory(job, (double)count * (double)element_bytes))
        return NULL;
    if (posix_memalign(&memory, CACHE_LINE, sizeof(struct allocation) + count * element_bytes) != 0) {
        note_lack_of_memory(job);
        return NULL;
    }
    struct allocation *allocation = memory;
    allocation->next = job->allocations;
    job->allocations = allocation;
    return allocation->data;
}

void job_end(job_t *job)
{
    while (job->allocations) {
        struct allocation *next = job->allocations->next;
        free(job->allocations);
        job->allocations = next;
    }
}

void job_log(const job_t *job, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (comm_rank(job->comm) == 0)
        format_line(stderr, format, values);
    va_end(values);
}

void job_result(job_t *job, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (comm_rank(job->comm) == 0 && !format_line(stdout, format, values))
        problem_set(&job->problem, "cannot write the results to standard output: %s", strerror(errno));
    va_end(values);
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
