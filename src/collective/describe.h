/* From a user's description to a checked operation. */
#ifndef LC_DESCRIBE_H
#define LC_DESCRIBE_H

#include "collective/schedule/schedule.h"

/* `operation` may point at `reducer`, so this doesn't move. */
typedef struct {
    lc_operation_t operation;
    lc_reducer_t reducer;
    size_t send_extent, recv_extent; /* from each base to the end of its last block; 0 if this rank doesn't use it */
    bool overlaps;                   /* in a way that needs a copy of `send` */
} lc_described_t;

/* Local. Offsets that it works out are kept in the schedule's scratch memory. */
int lc_describe(lc_schedule_t *schedule, const char *call, const comm_collective_t *what, lc_described_t *described);

/* "allreduce", "double", "sum". */
const char *lc_kind_name(comm_collective_kind_t kind);
const char *lc_type_name(comm_type_t type);
const char *lc_op_name(comm_op_t op);

/* `type` must be valid. */
size_t lc_type_bytes(comm_type_t type);

#endif
