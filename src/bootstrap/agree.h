/* The few collectives that creating things needs. All are collective over `comm` and logarithmic, and none is tuned. */
#ifndef LC_AGREE_H
#define LC_AGREE_H

#include "message/message.h"

/* As lc_message_start and lc_message_wait, for set-up. A rank that can't send can't tell the others that it failed, so
 * these try again for a while when memory is short. */
void lc_setup_start(lc_message_t *message, comm_buffer_t buffer);
int lc_setup_wait(lc_message_t *message, const char *call);

/* COMM_OK if every rank passes COMM_OK. Otherwise all get the status and the comm_error() of the lowest that failed.
 */
int lc_agree(comm_t *comm, const char *call, int status);

enum { LC_MAX_AGREED_VALUES = 128 };

typedef struct {
    const char *name; /* "depth" */
    int index;        /* printed as name[index], unless negative */
    int64_t value;
} lc_agreed_value_t;

/* As lc_agree; then COMM_ERR_MISMATCH on all ranks, naming the first term whose values differ and two ranks that hold
 * them. `count` is the same on all ranks that pass COMM_OK. */
int lc_agree_on(comm_t *comm, const char *call, int status, const lc_agreed_value_t *values, int count);

/* As lc_agree, among `members` alone, which must be one list on all, with this rank at `index`.
 * Replaces *highest by its maximum. */
int lc_agree_among(comm_t *comm, const char *call, const int *members, int count, int index, int status,
                   uint32_t *highest);

/* For ranks that have finished their work: all learn how the job went, as the outcome of the rank that failed first. */
typedef struct {
    int rank, code;
    bool follows_another; /* the rank had been waiting for one that ended */
    char error[LC_ERROR_BYTES];
} lc_outcome_t;

/* Takes comm_error() if the code is negative. */
void lc_outcome_set(lc_outcome_t *outcome, int rank, int code);

int lc_agree_on_outcome(comm_t *comm, const char *call, lc_outcome_t *outcome);

/* Keeps in `outcome` the likelier cause of the two: a failure, not one that follows from another's, the lower rank. */
void lc_outcome_merge(lc_outcome_t *outcome, const lc_outcome_t *other);

/* `all` has room for comm->size items of `bytes`. */
int lc_gather_all(comm_t *comm, const char *call, const void *mine, void *all, size_t bytes);

/* In place, with sizes[rank] bytes from each rank. */
int lc_gather_varied(comm_t *comm, const char *call, void *all, const size_t *sizes);

/* Leaves every rank with the merge of all records, each taken once. `scratch` has room for one. */
int lc_fold_all(comm_t *comm, const char *call, void *record, void *scratch, size_t bytes,
                void (*merge)(void *into, const void *from));

#endif
