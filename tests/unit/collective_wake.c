/* How many system calls wake a host's ranks. This program's syscall() takes the place of the C library's. */
#include "conformance.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { RANKS = 128, LATE_RANK = 77 };

static atomic_int have_slept, most_wakes, all_wakes;
static _Thread_local bool counting, has_slept;
static _Thread_local int wakes;

/* It reads six arguments whatever was passed, as the C library's does. */
__attribute__((no_sanitize("address"))) long syscall(long number, ...) /* NOLINT(readability-inconsistent-*) */
{
    long given[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        given[i] = va_arg(arguments, long);
    va_end(arguments);
    if (counting && number == SYS_futex) {
        wakes += (int)given[1] == FUTEX_WAKE;
        have_slept += (int)given[1] == FUTEX_WAIT && !has_slept;
        has_slept |= (int)given[1] == FUTEX_WAIT;
    }
    long (*real)(long, ...) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "syscall");
    return real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

/* The late rank comes only once all the others have gone to sleep. */
static int sum_with_one_late(comm_t *comm, void *arg)
{
    (void)arg;
    OK(comm_barrier(comm));
    while (comm_rank(comm) == LATE_RANK && have_slept < RANKS - 1)
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    double sum = 1;
    counting = true;
    OK(comm_allreduce(comm, &sum, 1, COMM_DOUBLE, COMM_SUM));
    counting = false;
    CHECK(sum == RANKS, "the sum is %g", sum);
    all_wakes += wakes;
    for (int most = most_wakes; wakes > most && !atomic_compare_exchange_weak(&most_wakes, &most, wakes);)
        ;
    return COMM_OK;
}

Test(collective_wake, one_call_wakes_a_host_that_waited_for_a_late_rank, .timeout = 120)
{
    comm_options_t options = COMM_OPTIONS(.backend = comm_backend_single(), .ranks = RANKS, .ranks_per_host = RANKS,
                                          .shm = COMM_ON, .verify = COMM_OFF);
    cr_assert_eq(comm_run(NULL, NULL, &options, sum_with_one_late, NULL), 0);
    cr_assert_eq(most_wakes, 1, "one rank made %d calls to wake others, and all together %d", most_wakes, all_wakes);
}
