/* Merges the ranks' counters into one table, along a binomial tree. Each rank adds its children's rows to its own, and
 * sends the result to its parent. */
#include "trace/table.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS_PER_MESSAGE = 8 };

/* A table is sent as a series of these batches. A batch with fewer than ROWS_PER_MESSAGE rows ends the series. */
typedef struct {
    int32_t count, incomplete;
    lc_table_row_t rows[ROWS_PER_MESSAGE];
} batch_t;

static int compare_rows(const lc_table_row_t *a, const lc_table_row_t *b)
{
    return a->part != b->part ? a->part - b->part : a->kind != b->kind ? a->kind - b->kind : strcmp(a->name, b->name);
}

static void combine(lc_table_row_t *row, const lc_table_row_t *other)
{
    if (other->max_time > row->max_time) {
        row->max_time = other->max_time;
        row->slowest = other->slowest;
    }
    row->min_time = other->min_time < row->min_time ? other->min_time : row->min_time;
    row->sum_time += other->sum_time;
    row->ranks += other->ranks;
    for (int m = 0; m < LC_MEASURES; m++)
        row->sums[m] += other->sums[m];
}

static bool make_room(lc_table_t *table)
{
    if (table->count < table->capacity)
        return true;
    int capacity = table->capacity ? 2 * table->capacity : 64;
    lc_table_row_t *rows =
        capacity <= 4 * COMM_MAX_COUNTERS ? realloc(table->rows, (size_t)capacity * sizeof *rows) : NULL;
    if (rows)
        *table = (lc_table_t){rows, table->count, capacity, table->incomplete};
    return rows != NULL;
}

static void add_row(lc_table_t *table, const lc_table_row_t *row)
{
    int at = 0;
    for (int end = table->count; at < end;) {
        int middle = (at + end) / 2;
        if (compare_rows(&table->rows[middle], row) < 0)
            at = middle + 1;
        else
            end = middle;
    }
    if (at < table->count && compare_rows(&table->rows[at], row) == 0) {
        combine(&table->rows[at], row);
    } else if (make_room(table)) {
        memmove(&table->rows[at + 1], &table->rows[at], (size_t)(table->count++ - at) * sizeof *row);
        table->rows[at] = *row;
    } else {
        table->incomplete = true;
    }
}

static void add_own_row(lc_table_t *table, const lc_observer_t *observer, lc_table_row_t *row, uint64_t time)
{
    row->sum_time = row->min_time = row->max_time = time;
    row->ranks = 1;
    row->slowest = observer->root->rank;
    add_row(table, row);
}

static lc_table_part_t part_of(comm_counter_kind_t kind)
{
    return kind == COMM_COUNTER_DIRECTION ? LC_DIRECTION_ROWS
           : kind == COMM_COUNTER_ROUTE   ? LC_ROUTE_ROWS
           : kind == COMM_COUNTER_REGION  ? LC_REGION_ROWS
                                          : LC_CALL_ROWS;
}

static void add_own_rows(lc_table_t *table, const lc_observer_t *observer)
{
    add_own_row(table, observer, &(lc_table_row_t){.part = LC_OUTSIDE_ROW, .name = "outside these calls"},
                observer->outside - observer->outside_at_reset + observer->unnamed);
    add_own_row(table, observer, &(lc_table_row_t){.part = LC_WALL_ROW, .name = "wall time"},
                observer->entered - observer->reset_at);
    for (int i = 0; i < observer->counter_count; i++) {
        const lc_counter_t *counter = observer->counters[i];
        const uint64_t *totals = counter->totals;
        /* The counter `others` mixes all kinds, so it must stay out of the rows that add up to the wall time. */
        comm_counter_kind_t kind = counter == &observer->others ? COMM_COUNTER_REGION : counter->kind;
        lc_table_row_t row = {.part = (int32_t)part_of(kind), .kind = (int32_t)kind};
        memcpy(row.sums, totals, sizeof row.sums);
        memcpy(row.name, counter->name, sizeof row.name);
        uint64_t time =
            totals[LC_STARTING] + totals[LC_WAITING] + (kind == COMM_COUNTER_REGION ? totals[LC_OVERLAPPED] : 0);
        /* A direction whose messages all stayed within this rank gets no row. Those copies still count in the rows of
         * routes. */
        bool is_self_copy = kind == COMM_COUNTER_DIRECTION && !counter->has_left_rank;
        if ((totals[LC_CALLS] || time) && !is_self_copy)
            add_own_row(table, observer, &row, time);
    }
}

static int receive_rows(comm_t *root, const char *call, int child, lc_table_t *table)
{
    batch_t batch = {.count = ROWS_PER_MESSAGE};
    while (batch.count == ROWS_PER_MESSAGE) {
        COMM_TRY(lc_observer_transfer(root, call, LC_RECV, child, &batch, sizeof batch));
        for (int i = 0; i < batch.count; i++)
            add_row(table, &batch.rows[i]);
        table->incomplete |= batch.incomplete;
    }
    return COMM_OK;
}

static int merge_towards_rank_0(comm_t *root, const char *call, lc_table_t *table)
{
    lc_tree_t tree = lc_rank_tree(root, 0);
    for (int i = 0; i < tree.child_count; i++)
        COMM_TRY(receive_rows(root, call, tree.children[i].member, table));
    for (int first = 0; tree.parent >= 0 && first <= table->count; first += ROWS_PER_MESSAGE) {
        batch_t batch = {.incomplete = table->incomplete};
        for (; batch.count < ROWS_PER_MESSAGE && first + batch.count < table->count; batch.count++)
            batch.rows[batch.count] = table->rows[first + batch.count];
        COMM_TRY(lc_observer_transfer(root, call, LC_SEND, tree.parent, &batch, sizeof batch));
    }
    return COMM_OK;
}

int lc_table_report(const lc_observer_t *observer, const char *call)
{
    lc_table_t table = {0};
    add_own_rows(&table, observer);
    int status = merge_towards_rank_0(observer->root, call, &table);
    if (status == COMM_OK && observer->root->rank == 0)
        lc_table_print(observer, &table);
    free(table.rows);
    return status;
}
