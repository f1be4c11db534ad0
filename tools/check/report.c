/* What `latcomm check` prints. */
#include "check/check.h"
#include "comm_cuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char axes[] = "xyzt";
static const char *const use_names[USES] = {"message", "long_message", "plan", "device_plan"};

void report_hosts(const comm_t *comm)
{
    printf("\n%-5s %-24s %5s  ranks_here\n", "host", "name", "ranks");
    for (int host = 0, first = 0; host < comm_host_count(comm); host++) {
        int count = 0;
        while (comm_host_of(comm, first) != host)
            first++;
        for (int rank = first; rank < comm_size(comm); rank++)
            count += comm_host_of(comm, rank) == host;
        printf("%-5d %-24s %5d ", host, comm_host_name(comm, first), count);
        for (int rank = first; count; rank++)
            if (comm_host_of(comm, rank) == host)
                printf(--count ? " %d" : " %d\n", rank);
    }
    int with_device = 0;
    for (int rank = 0; rank < comm_size(comm); rank++) {
        comm_cuda_device_t device;
        if (comm_cuda_device(comm, rank, &device) != COMM_OK || device.ordinal < 0)
            continue;
        if (!with_device++)
            printf("\n%-5s %6s %7s  uuid\n", "rank", "device", "sharers");
        printf("%-5d %6d %7d  %s\n", rank, device.ordinal, device.sharers, device.uuid);
    }
    if (with_device < comm_size(comm))
        printf("\ndevices: %d of %d ranks have a GPU, so device routes are not tested\n", with_device, comm_size(comm));
}

static bool same_route(const taken_route_t *a, const taken_route_t *b)
{
    return a->kind == b->kind && strcmp(a->reason, b->reason) == 0;
}

static void report_routes(const link_t *links, int count)
{
    printf("\n%-13s %-12s %6s  reason\n", "use", "route", "links");
    for (int use = 0; use < USES; use++) {
        for (int i = 0; i < count; i++) {
            const taken_route_t *taken = &links[i].routes[use];
            int earlier = 0, alike = 0;
            while (!same_route(&links[earlier].routes[use], taken))
                earlier++;
            if (earlier < i || taken->kind == COMM_ROUTE_NONE)
                continue;
            for (int other = i; other < count; other++)
                alike += same_route(&links[other].routes[use], taken);
            printf("%-13s %-12s %6d  %s\n", use_names[use], comm_route_name(taken->kind), alike,
                   *taken->reason ? taken->reason : "-");
        }
    }
}

static void print_link(const comm_t *comm, const char *verdict, const link_t *link)
{
    printf("%s rank %d on %s, +%c to rank %d on %s, route %s: %.2f us, %.3g GB/s", verdict, link->rank,
           comm_host_name(comm, link->rank), axes[link->dim], link->peer, comm_host_name(comm, link->peer),
           comm_route_name(link->routes[MESSAGES].kind), 1e6 * link->latency, 1e-9 * link->bandwidth);
}

static int report_damage(const comm_t *comm, const link_t *links, int count)
{
    int faults = 0;
    for (const link_t *link = links; link < links + count; link++)
        for (int i = 0; i < 2 * USES; i++) {
            int from = i % 2 ? link->peer : link->below, wrong = link->wrong[i / 2][i % 2];
            if (wrong)
                printf("FAULT rank %d on %s got wrong data from rank %d on %s, at %c%c: %d x %s\n", link->rank,
                       comm_host_name(comm, link->rank), from, comm_host_name(comm, from), "-+"[i % 2], axes[link->dim],
                       wrong, use_names[i / 2]);
            faults += wrong > 0;
        }
    return faults;
}

/* Returns a number that is equal for links whose speeds can be compared: they have the same route, and all stay within
 * a host or all leave it. Untimed links get -1, so that they sort first. */
static int kind_of(const link_t *link)
{
    return link->is_timed ? 2 * (int)link->routes[MESSAGES].kind + !link->on_host : -1;
}

static int by_kind_and_latency(const void *left, const void *right)
{
    const link_t *a = left, *b = right;
    return kind_of(a) != kind_of(b) ? kind_of(a) - kind_of(b) : (a->latency > b->latency) - (a->latency < b->latency);
}

static int by_falling_bandwidth(const void *left, const void *right)
{
    const link_t *a = left, *b = right;
    return (a->bandwidth < b->bandwidth) - (a->bandwidth > b->bandwidth);
}

typedef struct {
    double latency, bandwidth;
} speed_t;

/* Prints a row for links of one kind, which come sorted by latency, and returns their median speed. With an even number
 * of links, the median is the better of the middle two. */
static speed_t report_kind(link_t *links, int count)
{
    speed_t median = {.latency = links[(count - 1) / 2].latency};
    double worst_latency = links[count - 1].latency;
    qsort(links, (size_t)count, sizeof *links, by_falling_bandwidth);
    median.bandwidth = links[(count - 1) / 2].bandwidth;
    printf("%-8s %-8s %6d %11.2f %9.2f %9.3g %10.3g\n", links->on_host ? "on_host" : "off_host",
           comm_route_name(links->routes[MESSAGES].kind), count, 1e6 * median.latency, 1e6 * worst_latency,
           1e-9 * median.bandwidth, 1e-9 * links[count - 1].bandwidth);
    return median;
}

static int flag_slow(const comm_t *comm, double factor, const link_t *links, int count, speed_t median)
{
    int slow = 0;
    for (const link_t *link = links; link < links + count; link++) {
        if (link->latency <= factor * median.latency && factor * link->bandwidth >= median.bandwidth)
            continue;
        print_link(comm, "SLOW", link);
        printf("; similar links have %.2f us, %.3g GB/s\n", 1e6 * median.latency, 1e-9 * median.bandwidth);
        slow++;
    }
    return slow;
}

/* Prints the speeds of each kind of link, and each link that is `factor` times slower than the median of its kind.
 * Returns the number of those slow links. */
static int report_speeds(const comm_t *comm, double factor, link_t *links, int count)
{
    qsort(links, (size_t)count, sizeof *links, by_kind_and_latency);
    if (!links[count - 1].is_timed)
        return 0;
    printf("\n%-8s %-8s %6s %11s %9s %9s %10s\n", "where", "route", "links", "latency_us", "worst_us", "GB/s",
           "worst_GB/s");
    speed_t typical[2] = {{0}};
    int slow = 0, most[2] = {0};
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && kind_of(&links[end]) == kind_of(&links[first]))
            end++;
        if (!links[first].is_timed)
            continue;
        speed_t median = report_kind(&links[first], end - first);
        slow += flag_slow(comm, factor, &links[first], end - first, median);
        if (end - first > most[links[first].on_host]) {
            most[links[first].on_host] = end - first;
            typical[links[first].on_host] = median;
        }
    }
    printf("\npredict flags:");
    if (most[false])
        printf(" --latency %.3g --bandwidth %.3g", typical[false].latency, typical[false].bandwidth);
    if (most[true])
        printf(" --host-latency %.3g --host-bandwidth %.3g", typical[true].latency, typical[true].bandwidth);
    printf("\n");
    return slow;
}

bool report_links(const comm_t *comm, const check_options_t *options, link_t *links, int count)
{
    report_routes(links, count);
    for (int i = 0, listed = 0; options->lists_links && i < count; i++)
        if (links[i].is_timed) {
            print_link(comm, listed++ ? "link" : "\nlink", &links[i]);
            printf("\n");
        }
    int slow = report_speeds(comm, options->slow_factor, links, count);
    printf("\n");
    int faults = report_damage(comm, links, count);
    bool failed = faults || (slow && options->strict);
    printf("%s: faults %d, slow links %d\n", failed ? "FAILED" : "passed", faults, slow);
    return failed;
}
