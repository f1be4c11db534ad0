/* The CPU's copy loops for jobs whose runs are only a few SIMD lanes long, or lie at offsets given by a list. */
#ifndef LC_BOX_SPARSE_H
#define LC_BOX_SPARSE_H

#include "base/peer_copy.h"
#include "box/job.h"

/* Each of these runs the innermost loop (loop 0) of a plain copy job, whose format is LC_BYTES. lc_copy_listed is for a
 * job in which that loop steps through a list, and lc_copy_simd_lanes is for one in which it has strides. */
void lc_copy_simd_lanes(const lc_job_t *job, char *to, const char *from, lc_store_kind_t stores);
void lc_copy_listed(const lc_job_t *job, char *to, const char *from, lc_store_kind_t stores);

/* lc_merge_simd_lanes runs two jobs in one pass, so that it can write whole vectors. The job `own` fills every second
 * run of the destination from a field's vectors, and `packed` fills the runs in between from a message.
 * lc_can_merge_simd_lanes returns whether that is possible for these jobs on this CPU. */
bool lc_can_merge_simd_lanes(const lc_job_t *own, const lc_job_t *packed);
void lc_merge_simd_lanes(const lc_job_t *own, const lc_job_t *packed, char *const *buffers);

/* Runs the innermost loop of a job that converts numbers and has no list. Returns false, having done nothing, if there
 * is no specialised loop for the job's run length, formats and phase. */
bool lc_convert_simd_lanes(const lc_job_t *job, char *to, const char *from);

#endif
