/* Counters, regions and the table of statistics. */
#include "conformance.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    char text[65536];
} log_t;

static void keep_line(const char *line, void *arg)
{
    log_t *log = arg;
    size_t used = strlen(log->text);
    snprintf(log->text + used, sizeof log->text - used, "%s\n", line);
}

static comm_t *counted_clone(comm_t *comm, log_t *log)
{
    comm_t *clone = NULL;
    OK(comm_clone(comm, &COMM_OPTIONS(.stats = COMM_ON, .trace = "", .log = keep_line, .log_arg = log), &clone));
    return clone;
}

/* With no calls, if there is none of that name. */
static comm_counter_t find(comm_t *comm, comm_counter_kind_t kind, const char *name)
{
    comm_counter_t counter;
    for (int i = 0; i < comm_counter_count(comm); i++) {
        OK(comm_counter(comm, i, &counter));
        if (counter.kind == kind && strcmp(counter.name, name) == 0)
            return counter;
    }
    return (comm_counter_t){0};
}

enum { CALLS, BYTES, TOTAL, MIN, MAX, SLOWEST, STARTING };

/* A number in the first row of the table that has this name; NaN if there is none. */
static double cell(const log_t *log, const char *name, int column)
{
    char start[64];
    snprintf(start, sizeof start, "\n  %s  ", name);
    const char *at = strstr(log->text, start);
    if (!at)
        return NAN;
    at += strlen(start);
    for (; column > 0; column--) {
        at += strspn(at, " ");
        at += strcspn(at, " ");
    }
    return strtod(at, NULL);
}

static void expect(comm_t *comm, comm_counter_kind_t kind, const char *name, uint64_t calls, uint64_t bytes)
{
    comm_counter_t counter = find(comm, kind, name);
    CHECK(counter.calls == calls && counter.bytes == bytes, "%s: %llu calls, %llu bytes", name,
          (unsigned long long)counter.calls, (unsigned long long)counter.bytes);
}

static uint64_t bytes_on_all_routes(comm_t *comm, const char *use)
{
    uint64_t bytes = 0;
    for (comm_route_kind_t route = COMM_ROUTE_SELF; route <= COMM_ROUTE_BACKEND; route++) {
        char name[32];
        snprintf(name, sizeof name, "%s %s", comm_route_name(route), use);
        bytes += find(comm, COMM_COUNTER_ROUTE, name).bytes;
    }
    return bytes;
}

CONFORMANCE(trace, counts_a_plan_by_direction_and_route)
{
    log_t log = {""};
    comm_t *clone = counted_clone(comm, &log);
    comm_grid_t *grid = NULL;
    comm_halo_t *halo = NULL;
    double field[4] = {0};
    OK(comm_grid_create(clone, &COMM_GRID(.ndim = 1, .loopback = {true}), &grid));
    OK(comm_halo_create(grid, &COMM_HALO(.local = {4}, .site_bytes = 8, .depths = {{1, 2}}, .name = "w"), &halo));
    for (int i = 0; i < 3; i++) {
        OK(comm_halo_start(halo, field));
        FAILS(comm_halo_start(halo, field), COMM_ERR_STATE, "started");
        if (i == 1)
            OK(comm_halo_wait_faces(halo, COMM_FACE(0, +1)));
        for (bool done = i != 2; !done;)
            OK(comm_halo_test(halo, &done));
        OK(comm_halo_wait(halo));
    }
    expect(clone, COMM_COUNTER_PLAN, "halo plan \"w\"", 3, 72);
    expect(clone, COMM_COUNTER_DIRECTION, "halo plan \"w\", send -x", 3, 48);
    expect(clone, COMM_COUNTER_DIRECTION, "halo plan \"w\", send +x", 3, 24);
    expect(clone, COMM_COUNTER_DIRECTION, "halo plan \"w\", receive +x", 3, 48);
    CHECK(bytes_on_all_routes(clone, "send") == 72 && bytes_on_all_routes(clone, "receive") == 72, "routes");
    comm_counter_t plan = find(clone, COMM_COUNTER_PLAN, "halo plan \"w\"");
    CHECK(plan.starting > 0 && plan.waiting > 0 && plan.overlapped > 0, "%g s, %g s and %g s", plan.starting,
          plan.waiting, plan.overlapped);
    OK(comm_counters_reset(clone));
    expect(clone, COMM_COUNTER_PLAN, "halo plan \"w\"", 0, 0);
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
    OK(comm_finalize(clone));
}

CONFORMANCE(trace, counts_messages_and_collectives)
{
    log_t log = {""};
    comm_t *clone = counted_clone(comm, &log), *part = NULL;
    comm_grid_t *grid = NULL;
    comm_request_t *members[3], *group = NULL;
    double out[4] = {0}, in[4], sum = 1;
    OK(comm_grid_create(clone, &COMM_GRID(.ndim = 1), &grid));
    OK(comm_declare_send_displaced(grid, comm_contiguous(out, 16), (int[]){+1}, 0, &members[0]));
    OK(comm_declare_recv_displaced(grid, comm_contiguous(in, 32), (int[]){-1}, 0, &members[1]));
    OK(comm_request_allow_short(members[1]));
    OK(comm_declare_collective(clone, &COMM_COLLECTIVE(.kind = COMM_BARRIER), &members[2]));
    OK(comm_declare_group(clone, members, 3, &group));
    OK(comm_split(clone, comm_rank(clone) % 2, 0, &part));
    for (int i = 0; i < 2; i++) {
        OK(comm_start(group));
        OK(comm_allreduce(i ? part : clone, &sum, 1, COMM_DOUBLE, COMM_SUM));
        OK(comm_wait(group));
    }
    FAILS(comm_broadcast(clone, out, 8, -1), COMM_ERR_ARGUMENT, "root");
    expect(clone, COMM_COUNTER_DIRECTION, "send (1,0,0,0)", 2, 32);
    expect(clone, COMM_COUNTER_DIRECTION, "receive (-1,0,0,0)", 2, 32);
    expect(clone, COMM_COUNTER_REQUEST, "receive", 2, 32);
    expect(clone, COMM_COUNTER_REQUEST, "group", 2, 0);
    expect(clone, COMM_COUNTER_COLLECTIVE, "allreduce", 2, 16);
    expect(clone, COMM_COUNTER_COLLECTIVE, "broadcast", 0, 0);
    CHECK(find(clone, COMM_COUNTER_COLLECTIVE, "barrier").calls == 2, "the declared barrier");
    OK(comm_request_free(group));
    for (int i = 0; i < 3; i++)
        OK(comm_request_free(members[i]));
    OK(comm_free(part));
    OK(comm_grid_free(grid));
    OK(comm_finalize(clone));
}

CONFORMANCE(trace, the_table_merges_all_ranks)
{
    log_t log = {""};
    comm_t *clone = counted_clone(comm, &log);
    int rank = comm_rank(comm), size = comm_size(comm);
    for (int i = 0; i <= rank + 20; i++) {
        char name[32];
        snprintf(name, sizeof name, "last %d", i);
        OK(comm_region_begin(clone, i <= rank ? "two\nlines" : rank == size - 1 ? name : "other"));
        OK(comm_region_end(clone));
    }
    OK(comm_finalize(clone));
    CHECK((rank == 0) == (*log.text != 0), "rank 0 alone prints, but this one has: %s", log.text);
    if (rank != 0)
        return;
    char name[32];
    CHECK(fabs(cell(&log, "two?lines", CALLS) - (size + 1) / 2.0) < 0.01, "%s", log.text);
    CHECK(cell(&log, "two?lines", MIN) <= cell(&log, "two?lines", TOTAL) &&
              cell(&log, "two?lines", TOTAL) <= cell(&log, "two?lines", MAX),
          "%s", log.text);
    snprintf(name, sizeof name, "last %d", size + 19);
    CHECK(fabs(cell(&log, name, CALLS) - 1.0 / size) < 0.01 && cell(&log, name, SLOWEST) == size - 1 &&
              (size == 1 || cell(&log, name, MIN) == 0),
          "a row that other ranks lack: %s", log.text);
}

/* Exchanges with nothing between a start and its wait, a group of messages along y, a sum and a refused call. */
static void do_some_of_everything(comm_t *comm, comm_grid_t *grid, comm_halo_t *halo)
{
    double field[4 * 4] = {0}, in = 0, sum = 1;
    comm_request_t *members[2], *group = NULL;
    OK(comm_declare_send_displaced(grid, comm_contiguous(field, sizeof in), (int[]){0, +1}, 0, &members[0]));
    OK(comm_declare_recv_displaced(grid, comm_contiguous(&in, sizeof in), (int[]){0, -1}, 0, &members[1]));
    OK(comm_declare_group(comm, members, 2, &group));
    for (int i = 0; i < 10; i++) {
        OK(comm_halo_start(halo, field));
        OK(comm_halo_wait(halo));
        OK(comm_start(group));
        OK(comm_allreduce(comm, &sum, 1, COMM_DOUBLE, COMM_MAX));
        OK(comm_wait(group));
    }
    FAILS(comm_broadcast(comm, field, 8, -1), COMM_ERR_ARGUMENT, "root");
    OK(comm_request_free(group));
    OK(comm_request_free(members[0]));
    OK(comm_request_free(members[1]));
}

CONFORMANCE(trace, the_table_adds_up_and_fits_a_terminal)
{
    log_t log = {""};
    comm_t *clone = counted_clone(comm, &log);
    comm_grid_t *grid = NULL;
    comm_halo_t *halo = NULL;
    char long_name[COMM_MAX_NAME_BYTES + 1] = "";
    memset(long_name, 'n', COMM_MAX_NAME_BYTES);
    OK(comm_grid_create(clone, &COMM_GRID(.ndim = 2, .dims = {comm_size(comm), 1}), &grid));
    OK(comm_halo_create(grid, &COMM_HALO(.local = {4, 4}, .site_bytes = 8), &halo));
    do_some_of_everything(clone, grid, halo);
    OK(comm_counters_reset(clone));
    OK(comm_region_begin(clone, long_name));
    do_some_of_everything(clone, grid, halo);
    OK(comm_region_end(clone));

    comm_counter_t region = find(clone, COMM_COUNTER_REGION, long_name);
    comm_counter_t plan = find(clone, COMM_COUNTER_PLAN, "halo plan"),
                   group = find(clone, COMM_COUNTER_REQUEST, "group");
    CHECK(plan.starting > 0 && fabs(region.starting - plan.starting - group.starting) < 1e-10,
          "starts took %g s in the region, %g s in the plan and %g s in the group", region.starting, plan.starting,
          group.starting);
    CHECK(find(clone, COMM_COUNTER_DIRECTION, "send (0,1,0,0)").calls == 10, "copies within a rank are counted");
    bool y_is_copied = find(clone, COMM_COUNTER_ROUTE, "self send").calls > 0; /* unless looped back */
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
    OK(comm_finalize(clone));
    if (comm_rank(comm) != 0)
        return;

    static const char *const parts[] = {"halo plan", "allreduce", "broadcast",          "group",
                                        "send",      "receive",   "outside these calls"};
    double sum = 0, wall = cell(&log, "wall time", TOTAL);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        sum += cell(&log, parts[i], TOTAL);
    CHECK(fabs(sum - wall) <= 0.004 + 1e-4 * wall, "the rows add up to %g: %s", sum, log.text); /* they are rounded */
    CHECK(cell(&log, "halo plan", STARTING) > 0 && cell(&log, "halo plan", CALLS) == 10, "%s", log.text);
    CHECK(y_is_copied == !strstr(log.text, "send (0,1,0,0)"), "only copies within a rank lack rows: %s", log.text);
    CHECK(comm_size(comm) == 1 || strstr(log.text, "\n  halo plan\n    receive "), "%s", log.text);
    size_t name_bytes = 0;
    for (const char *line = log.text; *line; line += strcspn(line, "\n") + 1) {
        CHECK(strlen("latcomm: ") + strcspn(line, "\n") <= 120, "a line is too wide: %s", log.text);
        name_bytes += strspn(line + strspn(line, " "), "n");
    }
    CHECK(name_bytes == COMM_MAX_NAME_BYTES, "the long name is not whole: %s", log.text);
}

CONFORMANCE(trace, each_table_names_its_communicator)
{
    log_t log = {""};
    comm_t *parent = counted_clone(comm, &log), *clone = NULL, *reversed = NULL;
    OK(comm_split(parent, 0, -comm_rank(comm), &reversed));
    for (int i = 0; i < 3; i++) {
        OK(comm_clone(i < 2 ? parent : reversed, NULL, &clone));
        OK(comm_finalize(clone));
    }
    OK(comm_free(reversed));
    OK(comm_finalize(parent));
    char third[64];
    snprintf(third, sizeof third, " of clone 3, led by rank %d, of ", comm_size(comm) - 1);
    if (comm_rank(comm) == 0)
        CHECK(strstr(log.text, " of clone 1 of ") && strstr(log.text, " of clone 2 of ") &&
                  strstr(log.text, " of the communicator from comm_"),
              "%s", log.text);
    if (comm_rank(comm) == comm_size(comm) - 1)
        CHECK(strstr(log.text, third), "%s", log.text);
}

CONFORMANCE(trace, regions_have_limits, .ranks = 1)
{
    log_t log = {""};
    comm_t *clone = counted_clone(comm, &log);
    comm_counter_t counter;
    FAILS(comm_region_end(clone), COMM_ERR_STATE, "no region is open");
    FAILS(comm_region_begin(clone, NULL), COMM_ERR_ARGUMENT, "name");
    FAILS(comm_counter(clone, 0, &counter), COMM_ERR_ARGUMENT, "0 counters");
    for (int i = 0; i < COMM_MAX_REGION_DEPTH; i++)
        OK(comm_region_begin(clone, "deep"));
    FAILS(comm_region_begin(clone, "deeper"), COMM_ERR_STATE, "limit");
    OK(comm_finalize(clone));
    CHECK(strstr(log.text, "deep "), "open regions end with the family: %s", log.text);
}

CONFORMANCE(trace, ranks_must_agree, .min_ranks = 2)
{
    comm_t *clone = NULL;
    comm_switch_t stats = comm_rank(comm) == 1 ? COMM_ON : COMM_OFF;
    FAILS(comm_clone(comm, &COMM_OPTIONS(.stats = stats), &clone), COMM_ERR_MISMATCH, "COMM_STATS");
    FAILS(comm_clone(comm, &COMM_OPTIONS(.trace = comm_rank(comm) ? "" : "unused"), &clone), COMM_ERR_MISMATCH,
          "COMM_TRACE");
}

/* The arithmetic behind latcomm predict, against a plan that runs. */
CONFORMANCE(trace, forecast_messages_are_a_real_plan_s)
{
    int size = comm_size(comm), count = 0, messages = 0, origin[2];
    comm_placement_options_t job =
        COMM_PLACEMENT(.ndim = 2, .lattice = {2 * size + 1, 7}, .ranks = size, .site_bytes = 24);
    comm_placement_t placement;
    comm_exchange_t exchange;
    OK(comm_placement_list(&job, &placement, 1, &count));
    OK(comm_placement_exchange(&job, &placement, COMM_T_FASTEST, comm_rank(comm), &exchange));
    FAILS(comm_placement_exchange(&job, &placement, COMM_T_FASTEST, size, &exchange), COMM_ERR_ARGUMENT, "rank");

    comm_t *clone = NULL;
    comm_grid_t *grid = NULL;
    comm_halo_t *halo = NULL;
    comm_halo_options_t plan = COMM_HALO(.site_bytes = 24);
    size_t bytes = 0;
    OK(comm_clone(comm, &COMM_OPTIONS(.loopback = COMM_OFF, .verify = COMM_OFF), &clone));
    OK(comm_grid_create(
        clone, &COMM_GRID(.ndim = 2, .dims = {placement.dims[0], placement.dims[1]}, .order = COMM_T_FASTEST), &grid));
    OK(comm_grid_block(grid, job.lattice, comm_rank(comm), origin, plan.local));
    OK(comm_halo_create(grid, &plan, &halo));
    OK(comm_halo_traffic(halo, &messages, &bytes));
    CHECK(exchange.count == 2 * messages && memcmp(exchange.local, plan.local, sizeof plan.local) == 0, "%d", messages);
    for (int m = messages; m < exchange.count; m++) {
        int neighbours = 0;
        for (int face = 0, rank = 0; face < 4; face++) {
            OK(comm_grid_neighbor(grid, face / 2, face % 2 ? 1 : -1, &rank));
            neighbours += rank == exchange.messages[m].peer;
        }
        CHECK(exchange.messages[m].is_send && neighbours, "message %d", m);
        bytes -= exchange.messages[m].bytes;
    }
    CHECK(bytes == 0, "%zu bytes differ", bytes);
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
    OK(comm_finalize(clone));
}
