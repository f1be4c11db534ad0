/* The table that COMM_STATS prints: the counters of all ranks, merged by name. */
#ifndef LC_TRACE_TABLE_H
#define LC_TRACE_TABLE_H

#include "trace/observer.h"

/* The parts of the table, in order. The rows of the first two add up to the one row of the third. */
typedef enum {
    LC_CALL_ROWS, /* plans, collectives and requests */
    LC_OUTSIDE_ROW,
    LC_WALL_ROW,
    LC_DIRECTION_ROWS,
    LC_ROUTE_ROWS,
    LC_REGION_ROWS
} lc_table_part_t;

/* Rows travel between ranks as they are. */
typedef struct {
    uint64_t sums[LC_MEASURES];            /* over ranks */
    uint64_t sum_time, min_time, max_time; /* of the row's total time */
    int32_t part, kind;
    int32_t ranks;   /* that have this row */
    int32_t slowest; /* the rank with max_time */
    char name[COMM_MAX_NAME_BYTES + 1];
} lc_table_row_t;

typedef struct {
    lc_table_row_t *rows; /* sorted by part, kind and name */
    int count, capacity;
    bool incomplete; /* some rows found no room */
} lc_table_t;

/* Collective, after lc_observer_stop. Merges the counters, and has rank 0 log the table. */
int lc_table_report(const lc_observer_t *observer, const char *call);

/* Logs a merged table, in lines of at most 120 columns. */
void lc_table_print(const lc_observer_t *observer, const lc_table_t *table);

#endif
