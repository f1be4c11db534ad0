/* Checks a user's description of a collective, and converts it to an operation in bytes. */
#ifndef LC_DESCRIBE_H
#define LC_DESCRIBE_H

#include "collective/schedule/schedule.h"

/* A user's collective after it has been checked and converted to bytes. In a reduction, `operation.reducer` points at
 * this struct's own `reducer`, so a copy of the struct must be pointed at its own. */
typedef struct {
    lc_operation_t operation;
    lc_reducer_t reducer;
    /* For each buffer, the bytes from its start to the end of its last block, or 0 if this rank doesn't use it. */
    size_t send_extent, recv_extent;
    /* Set if the buffers overlap in such a way that the send buffer must be copied before the operation runs. */
    bool overlaps;
} lc_described_t;

/* Checks `what` and fills in `described`, without involving other ranks. If the user gave counts but no offsets, the
 * offsets are computed and kept in the scratch memory of `schedule`. */
int lc_describe(lc_schedule_t *schedule, const char *call, const comm_collective_t *what, lc_described_t *described);

/* Fills in `described` for an allreduce, in place, of the packed data (see schedule/combine.h) in `buffer`. The buffer
 * has room for `capacity` bytes, and `merge` is the operator. */
void lc_describe_packed(void (*merge)(void *, const void *, size_t, void *), void *buffer, size_t capacity,
                        lc_described_t *described);

/* These return names for error messages, such as "allreduce", "double" and "sum". */
const char *lc_kind_name(comm_collective_kind_t kind);
const char *lc_type_name(comm_type_t type);
const char *lc_op_name(comm_op_t op);

/* Returns the size of one element of `type`, which must be a valid type. */
size_t lc_type_bytes(comm_type_t type);

#endif
