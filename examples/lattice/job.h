/* One rank's share of a run, and how the ranks fail together.
 *
 * Functions that take a job return COMM_OK, a negative latcomm status, or JOB_FAILED, so COMM_TRY passes on all three.
 * A rank that meets a problem notes it and carries on to the next job_agree, where one rank reports it and all stop. */
#ifndef LATTICE_JOB_H
#define LATTICE_JOB_H

#include "problem.h"

#include <comm.h>

enum { JOB_FAILED = 1 }; /* all ranks return it, and the problem has been printed */

typedef struct {
    comm_t *comm;
    problem_t problem;
    struct allocation *allocations;
    double allocated_bytes;
} job_t;

/* Collective. If any rank has a problem, the first of them prints its own, and all return JOB_FAILED. */
int job_agree(job_t *job);

/* Collective. Notes a failed latcomm call as a problem, and calls job_agree. It is for calls that fail on all ranks or
 * none, such as creations. */
int job_check(job_t *job, int status);

/* Allocates memory that lasts until job_end, aligned to a cache line and not cleared. On failure it notes a problem and
 * returns NULL. */
void *job_allocate(job_t *job, size_t count, size_t element_bytes);
void job_end(job_t *job);

/* Adds memory that is allocated by other means to this rank's total. If the host couldn't hold that total for each of
 * its ranks, it notes a problem and returns false. */
bool job_count_memory(job_t *job, double bytes);

/* Prints a line on standard error, from rank 0 alone. */
__attribute__((format(printf, 2, 3))) void job_log(const job_t *job, const char *format, ...);

/* Prints a line of results on standard output, from rank 0 alone. Print reals with RESULT_REAL, which has 17 digits. */
__attribute__((format(printf, 2, 3))) void job_result(job_t *job, const char *format, ...);
#define RESULT_REAL "%.16e"

double seconds_now(void);

#endif
