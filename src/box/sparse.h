/* The host's copy loops for jobs whose runs are a few SIMD lanes, or lie where a list says. */
#ifndef LC_BOX_SPARSE_H
#define LC_BOX_SPARSE_H

#include "base/peer_copy.h"
#include "box/job.h"

/* Each copies loop 0 of a plain copy job (format LC_BYTES). The second is for a job whose loop 0 steps through a
 * list. */
void lc_copy_simd_lanes(const lc_job_t *job, char *to, const char *from, lc_store_kind_t stores);
void lc_copy_listed(const lc_job_t *job, char *to, const char *from, lc_store_kind_t stores);

/* Whether this CPU can write whole vectors from two jobs at once: `own` takes every second run from a field's vectors,
 * and `packed` takes those in between from a message. */
bool lc_can_merge_simd_lanes(const lc_job_t *own, const lc_job_t *packed);
void lc_merge_simd_lanes(const lc_job_t *own, const lc_job_t *packed, char *const *buffers);

/* Converts loop 0 of a job without a list. Returns false, having done nothing, if it has no loop for the job's cells.
 */
bool lc_convert_simd_lanes(const lc_job_t *job, char *to, const char *from);

#endif
