/* A wait of five minutes is reported once and goes on, and COMM_TIMEOUT ends one. The clock here runs fast. */
#include "injection.h"
#include "traffic.h"

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

static atomic_int reports;
static char report[1024];
static double reported_after;
static _Thread_local double began;

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void pause_for(double duration)
{
    for (double until = seconds() + duration; seconds() < until;)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void take_report(const char *line, void *arg)
{
    (void)arg;
    if (!strstr(line, "tag 77"))
        return; /* on a busy machine, set-up may take five of these minutes too */
    snprintf(report, sizeof report, "%s", line);
    reported_after = seconds() - began;
    reports++;
}

static int send_late(comm_t *comm, void *arg)
{
    (void)arg;
    int value = comm_rank(comm);
    if (comm_rank(comm) == 1) {
        while (!reports)
            pause_for(1);
        pause_for(700);
    }
    began = seconds();
    finish_request(comm, (comm_rank(comm) ? started_send : started_recv)(comm, VALUE(value), !comm_rank(comm), 77));
    CHECK(value == 1, "the wait went on to get %d", value);
    return 0;
}

int main(void)
{
    comm_t *comm = NULL;
    setenv("COMM_TIMEOUT", "0.05", 1);
    OK(comm_init(NULL, NULL, &COMM_OPTIONS(.log = take_report), &comm));
    began = seconds();
    FAILS(comm_wait(started_recv(comm, comm_contiguous(NULL, 0), 0, 0)), COMM_ERR_TIMEOUT, "timed out after 0.05 s");
    CHECK(seconds() - began >= 0.05, "the timeout came early");
    OK(comm_finalize(comm));
    comm = NULL;

    unsetenv("COMM_TIMEOUT");
    clock_speed = 2000;
    OK(comm_run(NULL, NULL, &COMM_OPTIONS(.ranks = 2, .log = take_report), send_late, NULL));
    CHECK(reports == 1 && reported_after >= 300, "%d reports, the last after %g s", reports, reported_after);
    CHECK(strstr(report, "comm_wait has waited for five minutes") && strstr(report, "4 bytes from rank 1"), "%s",
          report);
    return 0;
}
