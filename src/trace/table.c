/* The table that COMM_STATS prints: all ranks' counters, merged by name up a tree. */
#include "trace/observer.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS_PER_MESSAGE = 8, NAME_WIDTH_LIMIT = 60 };

typedef struct {
    uint64_t least[LC_MEASURES], sum[LC_MEASURES], most[LC_MEASURES];
    int32_t kind, ranks, slowest, unused;
    char name[COMM_MAX_NAME_BYTES + 1];
} row_t;

typedef struct {
    row_t *rows; /* sorted */
    int count, capacity;
    bool incomplete;
} table_t;

/* One that isn't full is the last. */
typedef struct {
    int32_t count, incomplete;
    row_t rows[ROWS_PER_MESSAGE];
} batch_t;

static int compare_rows(const row_t *a, const row_t *b)
{
    return a->kind != b->kind ? a->kind - b->kind : strcmp(a->name, b->name);
}

static void combine(row_t *row, const row_t *other)
{
    if (other->most[LC_WAITING] > row->most[LC_WAITING])
        row->slowest = other->slowest;
    row->ranks += other->ranks;
    for (int m = 0; m < LC_MEASURES; m++) {
        row->least[m] = other->least[m] < row->least[m] ? other->least[m] : row->least[m];
        row->most[m] = other->most[m] > row->most[m] ? other->most[m] : row->most[m];
        row->sum[m] += other->sum[m];
    }
}

static bool make_room(table_t *table)
{
    if (table->count < table->capacity)
        return true;
    int capacity = table->capacity ? 2 * table->capacity : 64;
    row_t *rows = capacity <= 4 * COMM_MAX_COUNTERS ? realloc(table->rows, (size_t)capacity * sizeof *rows) : NULL;
    if (rows)
        *table = (table_t){rows, table->count, capacity, table->incomplete};
    return rows != NULL;
}

static void add_row(table_t *table, const row_t *row)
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

static void add_own(table_t *table, const lc_observer_t *observer)
{
    for (int i = 0; i < observer->counter_count; i++) {
        const lc_counter_t *counter = observer->counters[i];
        row_t row = {.kind = (int32_t)counter->kind, .ranks = 1, .slowest = observer->root->rank};
        for (int m = 0; m < LC_MEASURES; m++)
            row.least[m] = row.sum[m] = row.most[m] = counter->totals[m];
        memcpy(row.name, counter->name, sizeof row.name);
        if (counter->totals[LC_CALLS])
            add_row(table, &row);
    }
}

static int add_child(comm_t *root, const char *call, int child, table_t *table)
{
    batch_t batch = {.count = ROWS_PER_MESSAGE};
    while (batch.count == ROWS_PER_MESSAGE) {
        COMM_TRY(lc_tree_pass(root, call, LC_RECV, child, &batch, sizeof batch));
        for (int i = 0; i < batch.count; i++)
            add_row(table, &batch.rows[i]);
        table->incomplete |= batch.incomplete;
    }
    return COMM_OK;
}

static int gather(comm_t *root, const char *call, table_t *table)
{
    for (int step = 1; lc_has_child(root, step); step *= 2)
        COMM_TRY(add_child(root, call, root->rank + step, table));
    for (int first = 0; root->rank != 0 && first <= table->count; first += ROWS_PER_MESSAGE) {
        batch_t batch = {.incomplete = table->incomplete};
        for (; batch.count < ROWS_PER_MESSAGE && first + batch.count < table->count; batch.count++)
            batch.rows[batch.count] = table->rows[first + batch.count];
        COMM_TRY(lc_tree_pass(root, call, LC_SEND, lc_parent_of(root), &batch, sizeof batch));
    }
    return COMM_OK;
}

static void print_row(const comm_t *root, const row_t *row, int width)
{
    static const char *const kinds[] = {"plan", "direction", "collective", "route", "request", "region"};
    static const struct {
        int width, decimals;
        double unit;
    } columns[LC_MEASURES] = {{8, 0, 1}, {12, 0, 1}, {10, 3, LC_MILLISECOND}, {10, 3, LC_MILLISECOND}};
    char name[sizeof row->name], line[LC_ERROR_BYTES] = "";
    for (size_t i = 0; i < sizeof name; i++) /* a name must not break the table, or steer a terminal */
        name[i] = row->name[i] && (unsigned char)row->name[i] < ' ' ? '?' : row->name[i];
    lc_append(line, sizeof line, "%-10s %-*s", kinds[row->kind], width, name);
    for (int m = 0; m < LC_MEASURES; m++) {
        double values[] = {row->ranks < root->size ? 0 : (double)row->least[m], (double)row->sum[m] / root->size,
                           (double)row->most[m]};
        for (int v = 0; v < 3; v++)
            lc_append(line, sizeof line, " %*.*f", columns[m].width, columns[m].decimals, values[v] / columns[m].unit);
    }
    lc_append(line, sizeof line, " %7d", row->slowest);
    lc_settings_log(lc_settings(root), line);
}

static void print_table(const comm_t *root, const table_t *table)
{
    int width = (int)strlen("name");
    for (int i = 0; i < table->count; i++) {
        int length = (int)strnlen(table->rows[i].name, NAME_WIDTH_LIMIT);
        width = length > width ? length : width;
    }
    char line[LC_ERROR_BYTES] = "";
    lc_append(line, sizeof line, "statistics over %d rank%s; the slowest is the one that waited longest%s", root->size,
              root->size > 1 ? "s" : "", table->incomplete ? "; some rows found no room" : "");
    lc_settings_log(lc_settings(root), line);
    *line = '\0';
    lc_append(line, sizeof line, "%*s %26s %38s %32s %32s", width + 11, "", "calls", "bytes", "waiting (ms)",
              "overlapped (ms)");
    lc_settings_log(lc_settings(root), line);
    *line = '\0';
    lc_append(line, sizeof line, "%-10s %-*s", "kind", width, "name");
    for (int m = 0; m < LC_MEASURES; m++) {
        int column = m == LC_CALLS ? 8 : m == LC_BYTES_MOVED ? 12 : 10;
        lc_append(line, sizeof line, " %*s %*s %*s", column, "min", column, "mean", column, "max");
    }
    lc_append(line, sizeof line, " slowest");
    lc_settings_log(lc_settings(root), line);
    for (int i = 0; i < table->count; i++)
        print_row(root, &table->rows[i], width);
}

int lc_report_counters(lc_observer_t *observer, const char *call)
{
    table_t table = {0};
    add_own(&table, observer);
    int status = gather(observer->root, call, &table);
    if (status == COMM_OK && observer->root->rank == 0)
        print_table(observer->root, &table);
    free(table.rows);
    return status;
}
