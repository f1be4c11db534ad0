/* What the parts of latcomm predict share. */
#ifndef LATCOMM_PREDICT_H
#define LATCOMM_PREDICT_H

#include "comm.h"
#include "text_file.h"

enum { MOST_POINTS = 64, MOST_PREDICTED_RANKS = 65536 };
enum { MOST_PREDICTED_STEPS = 5000000 }; /* exchanges and sums of all ranks: gigabytes of trace */

typedef struct {
    double flops;                        /* of a rank */
    double latency, bandwidth;           /* between hosts; a host's ranks share the bandwidth */
    double host_latency, host_bandwidth; /* within a host, where each rank has that bandwidth */
    double message_gap;                  /* how long a host's link is busy with a message, besides its bytes */
    const char *platform, *hostfile;     /* a user's files, instead of the numbers */
} machine_t;

typedef struct {
    comm_placement_options_t job; /* all but its `ranks`, which each point has */
    comm_order_t order;
    comm_schedule_t schedule;
    double site_flops;
    int exchanges, sums, iterations;
    machine_t machine;
    char directory[PATH_MAX - 64]; /* of SimGrid's files */
    fault_t fault;
} model_t;

/* The prediction for one number of ranks. */
typedef struct {
    int ranks, hosts;
    comm_placement_t grid;
    double seconds, computing; /* in an iteration */
    double efficiency;
} point_t;

/* iteration.c. Writes one merged trace; without `communicates`, only the computing of the first host. */
bool write_iterations(model_t *model, const point_t *point, bool communicates, FILE *file);
int ranks_on_first_host(const model_t *model, const point_t *point);

/* simgrid.c. Fills in the point's times. */
bool simulate(model_t *model, point_t *point);

/* plot.c */
bool write_plot(model_t *model, const point_t *points, int count, const char *path);

#endif
