/* Cases that are too long for every configuration, or that measure memory or processor time. */
#include "footprint.h"
#include "traffic.h"

#include <sched.h>
#include <time.h>

/* Repeats `step`, and checks that the process ends with what it had after the first tenth. */
static void check_flat(comm_t *comm, int cycles, void (*step)(comm_t *comm, int cycle, void *arg), void *arg)
{
    footprint_t before = {0};
    for (int cycle = 0; cycle < cycles; cycle++) {
        if (cycle == cycles / 10) {
            await_all_ranks(comm);
            before = footprint_now();
            await_all_ranks(comm);
        }
        step(comm, cycle, arg);
    }
    await_all_ranks(comm);
    if (comm_rank(comm) != 0)
        return;
    footprint_t growth = footprint_since(before);
    CHECK(growth.heap_bytes < 128 * KIB && growth.shared_bytes < MIB && growth.mappings <= 2 && growth.descriptors <= 0,
          "grew by %ld bytes of heap, %ld shared, %ld mappings and %ld descriptors", growth.heap_bytes,
          growth.shared_bytes, growth.mappings, growth.descriptors);
}

static void split_and_free(comm_t *comm, int cycle, void *arg)
{
    (void)arg;
    comm_t *part;
    OK(comm_split(comm, comm_rank(comm) % (1 + cycle % 2), 0, &part));
    int32_t members = 1;
    OK(comm_allreduce(part, &members, 1, COMM_INT32, COMM_SUM));
    CHECK(members == comm_size(part) && pass_round(part, cycle, 0) == cycle, "split %d is broken", cycle);
    OK(comm_free(part));
}

CONFORMANCE(endurance, five_thousand_splits)
{
    check_flat(comm, 5000, split_and_free, NULL);
}

static void declare_and_free(comm_t *comm, int cycle, void *grid)
{
    int received = -1;
    comm_request_t *send;
    comm_request_t *recv;
    OK(comm_declare_send_displaced(grid, VALUE(cycle), (int[]){0, 0, 0, +4}, 0, &send));
    OK(comm_declare_recv_displaced(grid, VALUE(received), (int[]){0, 0, 0, -4}, 0, &recv));
    bool used = cycle % 100 == 99;
    if (used) {
        OK(comm_start(send));
        OK(comm_start(recv));
    }
    finish_request(comm, send);
    finish_request(comm, recv);
    CHECK(received == (used ? cycle : -1), "cycle %d received %d", cycle, received);
}

CONFORMANCE(endurance, a_hundred_thousand_declarations_displaced_by_4)
{
    comm_grid_t *grid;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .dims = {1, 1, 1, 0}, .loopback = {[3] = true}), &grid));
    check_flat(comm, 100000, declare_and_free, grid);
    OK(comm_grid_free(grid));
}

/* Processor time rather than the clock's, so that a busy machine can't fail a case. */
static double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static cpu_set_t first_two(const cpu_set_t *cores)
{
    cpu_set_t two;
    CPU_ZERO(&two);
    for (int core = 0; core < CPU_SETSIZE && CPU_COUNT(&two) < 2; core++)
        if (CPU_ISSET(core, cores))
            CPU_SET(core, &two);
    return two;
}

/* A rank that spins until it is preempted burns a time slice, a millisecond or more, in every exchange. */
CONFORMANCE(crowded, eight_ranks_on_two_cores_burn_no_time_slice, .ranks = 8)
{
    enum { FACE = 8 * KIB, ROUNDS = 200 };
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "no affinity");
    cpu_set_t two = first_two(&allowed);
    CHECK(sched_setaffinity(0, sizeof two, &two) == 0, "no affinity");

    comm_grid_t *grid;
    comm_request_t *requests[16];
    char *buffers = conformance_allocate(comm, 16 * FACE);
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .dims = {1, 2, 2, 2}), &grid));
    for (int i = 0; i < 16; i++) {
        int step[4] = {0};
        step[i % 4] = i / 4 % 2 ? 1 : -1;
        OK((i < 8 ? comm_declare_recv_displaced : comm_declare_send_displaced)(
            grid, comm_contiguous(buffers + i * FACE, FACE), step, 0, &requests[i]));
    }
    double began = thread_seconds();
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 16; i++)
            OK(comm_start(requests[i]));
        for (int i = 0; i < 16; i++)
            OK(comm_wait(requests[i]));
        double sum = 1;
        OK(comm_allreduce(comm, &sum, 1, COMM_DOUBLE, COMM_SUM));
    }
    double each = (thread_seconds() - began) / ROUNDS;
    CHECK(each < 0.75e-3, "an exchange took %g s of processor time", each);

    for (int i = 0; i < 16; i++)
        OK(comm_request_free(requests[i]));
    OK(comm_grid_free(grid));
    free(buffers);
    CHECK(sched_setaffinity(0, sizeof allowed, &allowed) == 0, "no affinity");
}

CONFORMANCE(crowded, a_long_wait_leaves_the_core_to_others, .min_ranks = 2)
{
    if (comm_rank(comm) == 0)
        nanosleep(&(struct timespec){.tv_nsec = 400000000}, NULL);
    double began = thread_seconds();
    await_all_ranks(comm);
    double used = thread_seconds() - began;
    CHECK(used < 0.1, "waiting 0.4 s took %g s of processor time", used);
}
