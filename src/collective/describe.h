/* Checks a user's description of a collective, and converts it to an operation in bytes. */
#ifndef LC_DESCRIBE_H
#define LC_DESCRIBE_H

#include "collective/schedule/schedule.h"

/* `operation.reducer` points at `reducer`, so whoever copies this must mend that pointer. */
typedef struct {
    lc_operation_t operation;
    lc_reducer_t reducer;
    size_t send_extent, recv_extent; /* bytes up to the end of each buffer's last block; 0 if unused on this rank */
    bool overlaps;                   /* the buffers overlap in such a way that `send` must be copied first */
} lc_described_t;

/* Local. Checks `what`, and fills in `described`. Offsets that it works out are kept in the schedule's scratch
 * memory. */
int lc_describe(lc_schedule_t *schedule, const char *call, const comm_collective_t *what, lc_described_t *described);

/* The same for an allreduce of one element of packed data at `buffer`, which has `capacity`. */
void lc_describe_packed(void (*merge)(void *, const void *, size_t, void *), void *buffer, size_t capacity,
                        lc_described_t *described);

/* Names for error messages, such as "allreduce", "double" and "sum". */
const char *lc_kind_name(comm_collective_kind_t kind);
const char *lc_type_name(comm_type_t type);
const char *lc_op_name(comm_op_t op);

/* `type` must be valid. */
size_t lc_type_bytes(comm_type_t type);

#endif
