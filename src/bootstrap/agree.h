/* Agreeing during a collective creation: on failures, and on values that must be the same everywhere. All calls are
 * collective over `comm`, and take a logarithmic number of steps. */
#ifndef LC_AGREE_H
#define LC_AGREE_H

#include "bootstrap/setup.h"
#include "bootstrap/tree.h"

/* COMM_OK if every rank passes COMM_OK. Otherwise all get the status and the comm_error() of the lowest that failed.
 */
int lc_agree(comm_t *comm, const char *call, int status);

enum { LC_MAX_AGREED_VALUES = 128 };

typedef struct {
    const char *name; /* "depth" */
    int index;        /* printed as name[index], unless negative */
    int64_t value;
} lc_agreed_value_t;

/* As lc_agree; then COMM_ERR_MISMATCH on all ranks, naming the first value that differs and two ranks that differ in
 * it. `count` is the same on all ranks that pass COMM_OK. */
int lc_agree_on(comm_t *comm, const char *call, int status, const lc_agreed_value_t *values, int count);

/* As lc_agree, among `members` alone, which must be one list on all, with this rank at `index`.
 * Replaces *highest by its maximum. */
int lc_agree_among(comm_t *comm, const char *call, const int *members, int count, int index, int status,
                   uint32_t *highest);

/* How one rank's part ended. lc_agree_on_outcome leaves every rank with the outcome of the one that failed first. */
typedef struct {
    int rank, code;
    bool follows_another; /* the rank failed only because one that it waited for had ended */
    char error[LC_ERROR_BYTES];
} lc_outcome_t;

/* Whether a failure is probably the result of another rank's. */
static inline bool lc_outcome_is_secondary(const lc_outcome_t *outcome)
{
    return outcome->code == COMM_ERR_PEER || outcome->follows_another;
}

/* Records this rank's exit code, and the text of comm_error() if the code is negative. */
void lc_outcome_set(lc_outcome_t *outcome, int rank, int code);

int lc_agree_on_outcome(comm_t *comm, const char *call, lc_outcome_t *outcome);

/* Keeps in `outcome` whichever of the two is likelier to be the first cause. It prefers a failure to a success, then
 * one that doesn't follow from another rank's, and then the lower rank. */
void lc_outcome_merge(lc_outcome_t *outcome, const lc_outcome_t *other);

#endif
