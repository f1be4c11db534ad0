/* Lays out the table of statistics. */
#include "core/family.h"
#include "trace/table.h"

#include <stdio.h>
#include <string.h>

/* The default log puts "latcomm: " before each line, so that LINE_WIDTH makes 120 columns in all. Rows' names are
 * indented by INDENT under their heading. */
enum { LINE_WIDTH = 111, INDENT = 2, NAME_WIDTH = 32 };

enum { CALLS, BYTES, TOTAL, MIN, MAX, SLOWEST, STARTING, WAITING, OVERLAPPED, COLUMNS };

static const struct {
    const char *title;
    int width;
    bool is_time;
} columns[COLUMNS] = {{"calls", 7, false},   {"bytes", 8, false},  {"total", 7, true},
                      {"min", 7, true},      {"max", 7, true},     {"slowest", 7, false},
                      {"starting", 8, true}, {"waiting", 7, true}, {"overlapped", 10, true}};

static const char *const headings[] = {[LC_CALL_ROWS] = "by call",
                                       [LC_DIRECTION_ROWS] = "the waiting, by direction",
                                       [LC_ROUTE_ROWS] = "the waiting, by route",
                                       [LC_REGION_ROWS] = "by region"};

typedef struct {
    char text[LC_ERROR_BYTES];
} line_t;

static void log_line(const comm_t *root, line_t *line)
{
    lc_settings_log(lc_settings(root), line->text);
    *line->text = '\0';
}

/* Appends `value` to the line, in a column of `width`. A number that is too wide loses its decimals one by one, and if
 * it still doesn't fit, it is written with an exponent. */
static void put_number(line_t *line, int width, int decimals, double value)
{
    while (decimals >= 0 && snprintf(NULL, 0, "%.*f", decimals, value) > width)
        decimals--;
    if (decimals >= 0)
        lc_append(line->text, sizeof line->text, " %*.*f", width, decimals, value);
    else
        lc_append(line->text, sizeof line->text, " %*.*e", width, width - (int)strlen("1.e+00"), value);
}

/* Appends an indented name to the line. If the name is too long for one line, each full line is logged and the name
 * continues on the next. Returns the number of columns that the name takes on its last line. */
static int put_name(const comm_t *root, line_t *line, const char *name)
{
    int used = 0;
    lc_append(line->text, sizeof line->text, "%*s", INDENT, "");
    for (; *name; name++) {
        bool starts_character = ((unsigned char)*name & 0xc0) != 0x80; /* in UTF-8 */
        if (starts_character && used == LINE_WIDTH - INDENT) {
            log_line(root, line);
            lc_append(line->text, sizeof line->text, "%*s", INDENT, "");
            used = 0;
        }
        used += starts_character;
        /* A control character would break the table, or steer a terminal. */
        lc_append(line->text, sizeof line->text, "%c", (unsigned char)*name < ' ' ? '?' : *name);
    }
    return used;
}

static bool has_column(const lc_table_row_t *row, int column)
{
    if (row->part == LC_OUTSIDE_ROW || row->part == LC_WALL_ROW)
        return column >= TOTAL && column <= SLOWEST;
    return row->part == LC_CALL_ROWS || column != (row->part == LC_REGION_ROWS ? BYTES : STARTING);
}

/* Returns the length of the plan's name that begins a row's name, such as "halo plan" in "halo plan, send +x". Returns
 * 0 unless the row is one of a plan's directions. Those rows are listed under the plan's name, which is printed only
 * once. */
static size_t plan_name_length(const lc_table_row_t *row)
{
    size_t length = 0;
    for (const char *at = row->name; row->part == LC_DIRECTION_ROWS && (at = strstr(at, ", ")); at++)
        length = (size_t)(at - row->name);
    return length;
}

static void put_row_name(const comm_t *root, line_t *line, const lc_table_row_t *row, const lc_table_row_t *above)
{
    size_t length = plan_name_length(row);
    char name[sizeof row->name] = "";
    if (length && !(above && plan_name_length(above) == length && memcmp(above->name, row->name, length) == 0)) {
        memcpy(name, row->name, length);
        put_name(root, line, name);
        log_line(root, line);
    }
    *name = '\0';
    lc_append(name, sizeof name, "%*s%s", length ? INDENT : 0, "", row->name + (length ? length + strlen(", ") : 0));
    int used = put_name(root, line, name);
    if (used > NAME_WIDTH) /* the numbers then go on the next line */
        log_line(root, line);
    lc_append(line->text, sizeof line->text, "%*s", used > NAME_WIDTH ? INDENT + NAME_WIDTH : NAME_WIDTH - used, "");
}

static void print_row(const comm_t *root, const lc_table_row_t *row, const lc_table_row_t *above, double time_unit)
{
    double ranks = root->size;
    const double values[COLUMNS] = {[CALLS] = (double)row->sums[LC_CALLS] / ranks,
                                    [BYTES] = (double)row->sums[LC_BYTES_MOVED] / ranks,
                                    [TOTAL] = (double)row->sum_time / ranks,
                                    [MIN] = row->ranks < root->size ? 0 : (double)row->min_time,
                                    [MAX] = (double)row->max_time,
                                    [SLOWEST] = row->slowest,
                                    [STARTING] = (double)row->sums[LC_STARTING] / ranks,
                                    [WAITING] = (double)row->sums[LC_WAITING] / ranks,
                                    [OVERLAPPED] = (double)row->sums[LC_OVERLAPPED] / ranks};
    line_t line = {""};
    put_row_name(root, &line, row, above);
    for (int c = 0; c < COLUMNS; c++) {
        bool is_fraction = c == CALLS && row->sums[LC_CALLS] % (uint64_t)root->size != 0;
        if (!has_column(row, c))
            lc_append(line.text, sizeof line.text, " %*s", columns[c].width, "-");
        else if (columns[c].is_time)
            put_number(&line, columns[c].width, 3, values[c] / time_unit);
        else
            put_number(&line, columns[c].width, is_fraction ? 2 : 0, values[c]);
    }
    log_line(root, &line);
}

static void print_heading(const comm_t *root, const char *heading)
{
    line_t line = {""};
    lc_append(line.text, sizeof line.text, "%-*s", INDENT + NAME_WIDTH, heading);
    for (int c = 0; c < COLUMNS; c++)
        lc_append(line.text, sizeof line.text, " %*s", columns[c].width, columns[c].title);
    log_line(root, &line);
}

void lc_table_print(const lc_observer_t *observer, const lc_table_t *table)
{
    const comm_t *root = observer->root;
    bool in_seconds = observer->entered - observer->reset_at >= 10 * (uint64_t)LC_SECOND;
    line_t line = {""};
    lc_append(line.text, sizeof line.text, "statistics over %d rank%s of %s", root->size, root->size > 1 ? "s" : "",
              observer->name);
    log_line(root, &line);
    lc_append(line.text, sizeof line.text,
              "Means over ranks, with times in %s. Min, max and slowest rank are of the total.%s",
              in_seconds ? "s" : "ms", table->incomplete ? " Some rows found no room." : "");
    log_line(root, &line);
    print_heading(root, headings[LC_CALL_ROWS]);
    for (int i = 0, part = LC_CALL_ROWS; i < table->count; part = table->rows[i++].part) {
        const lc_table_row_t *row = &table->rows[i];
        if (row->part != part && headings[row->part])
            print_heading(root, headings[row->part]);
        print_row(root, row, i ? row - 1 : NULL, in_seconds ? LC_SECOND : LC_MILLISECOND);
    }
}
