/* Lets the ranks in a collective creation agree on whether any of them failed, and check values that must be the same
 * on all. The calls that take `comm` are collective, and take a logarithmic number of steps. */
#ifndef LC_AGREE_H
#define LC_AGREE_H

#include "bootstrap/setup.h"
#include "bootstrap/tree.h"

/* Returns COMM_OK if every rank passes COMM_OK as `status`. Otherwise all ranks get the status and the comm_error() of
 * the lowest rank that failed. A COMM_ERR_PEER is chosen only if no rank has another failure. */
int lc_agree(comm_t *comm, const char *call, int status);

enum { LC_MAX_AGREED_VALUES = 128 };

typedef struct {
    const char *name; /* what an error calls the value, such as "depth" */
    int index;        /* unless this is negative, an error calls the value name[index] */
    int64_t value;
} lc_agreed_value_t;

/* As lc_agree, and if no rank failed, also checks that `values` are the same on all ranks. If they aren't, all get
 * COMM_ERR_MISMATCH, with an error that names the first value that differs and two ranks that disagree on it. `count`
 * must be the same on all ranks that pass COMM_OK. */
int lc_agree_on(comm_t *comm, const char *call, int status, const lc_agreed_value_t *values, int count);

/* As lc_agree, but only the `count` ranks in `members` take part, or all ranks if it is NULL. They must all pass the
 * same list, in which this rank is at `index`. It also replaces *highest by its maximum over those ranks. */
int lc_agree_among(comm_t *comm, const char *call, const int *members, int count, int index, int status,
                   uint32_t *highest);

/* How a creation, or the user's function under comm_run, ended on one rank: a status or exit code, and the error's
 * text. */
typedef struct {
    int rank, code;
    bool follows_another; /* a peer that the rank waited for had ended or died, which probably caused this failure */
    char error[LC_ERROR_BYTES];
} lc_outcome_t;

/* Whether a failure is probably the result of another rank's. */
static inline bool lc_outcome_is_secondary(const lc_outcome_t *outcome)
{
    return outcome->code == COMM_ERR_PEER || outcome->follows_another;
}

/* Records this rank's exit code, and the text of comm_error() if the code is negative. */
void lc_outcome_set(lc_outcome_t *outcome, int rank, int code);

/* Combines the ranks' outcomes at the end of comm_run. If any rank failed, every rank's `outcome` becomes the failure
 * that is likeliest to be the first cause. The result only says whether this exchange itself worked. */
int lc_agree_on_outcome(comm_t *comm, const char *call, lc_outcome_t *outcome);

/* Replaces `outcome` by `other` if that is likelier to be the first cause of the job's failure. A failure is preferred
 * to a success, and a failure of the rank's own to one that follows from another rank's. In a tie the lower rank
 * wins. */
void lc_outcome_merge(lc_outcome_t *outcome, const lc_outcome_t *other);

#endif
