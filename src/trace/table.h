/* The table that COMM_STATS prints: the counters of all ranks, merged by name. */
#ifndef LC_TRACE_TABLE_H
#define LC_TRACE_TABLE_H

#include "trace/observer.h"

/* The parts of the table, in the order printed. The times in LC_CALL_ROWS and LC_OUTSIDE_ROW add up to the wall time,
 * which is LC_WALL_ROW. */
typedef enum {
    LC_CALL_ROWS, /* the time in calls on plans, collectives and requests */
    LC_OUTSIDE_ROW,
    LC_WALL_ROW,
    LC_DIRECTION_ROWS,
    LC_ROUTE_ROWS,
    LC_REGION_ROWS
} lc_table_part_t;

/* One row of the table, merged over some or all ranks. The struct is sent between ranks as plain bytes. */
typedef struct {
    uint64_t sums[LC_MEASURES];            /* each of the counter's totals, summed over ranks */
    uint64_t sum_time, min_time, max_time; /* the sum, minimum and maximum over ranks of the row's total time */
    int32_t part, kind;
    int32_t ranks;   /* how many ranks have this row */
    int32_t slowest; /* the rank with max_time */
    char name[COMM_MAX_NAME_BYTES + 1];
} lc_table_row_t;

typedef struct {
    lc_table_row_t *rows; /* sorted by part, kind and name */
    int count, capacity;
    bool incomplete; /* some rows were dropped, because the table was full or memory ran out */
} lc_table_t;

/* Collective, after lc_observer_stop. Merges all ranks' counters into one table, which rank 0 writes to the log. */
int lc_table_report(const lc_observer_t *observer, const char *call);

/* Logs a merged table, in lines of at most 120 columns. */
void lc_table_print(const lc_observer_t *observer, const lc_table_t *table);

#endif
