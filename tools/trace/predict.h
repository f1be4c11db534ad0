/* What the parts of latcomm predict share. */
#ifndef LATCOMM_PREDICT_H
#define LATCOMM_PREDICT_H

#include "comm.h"
#include "text_file.h"

enum { MOST_POINTS = 64, MOST_PREDICTED_RANKS = 65536 };
/* The most exchanges and sums in one simulation, added up over all ranks. So many already make gigabytes of trace. */
enum { MOST_PREDICTED_STEPS = 5000000 };

typedef struct {
    double flops;                        /* the flops a second that one rank sustains */
    double latency, bandwidth;           /* between hosts; a host's ranks share the bandwidth */
    double host_latency, host_bandwidth; /* within a host, where each rank has that bandwidth */
    double message_gap;                  /* how long a host's link is busy with a message, besides its bytes */
    const char *platform, *hostfile;     /* the user's SimGrid platform and host file, instead of the numbers above */
} machine_t;

typedef struct {
    comm_placement_options_t job; /* the job to simulate; its `ranks` is unused, since each point_t has its own */
    comm_order_t order;
    comm_schedule_t schedule;
    double site_flops;
    int exchanges, sums, iterations;
    machine_t machine;
    char directory[PATH_MAX - 64]; /* the directory that holds SimGrid's files */
    fault_t fault;
} model_t;

/* The prediction for one number of ranks. */
typedef struct {
    int ranks, hosts;
    comm_placement_t grid;
    double seconds, computing; /* the seconds of one iteration, and of its computing alone */
    double efficiency;
} point_t;

/* Writes the solver's iterations on all ranks as one trace. If `communicates` is false, it writes only the computing,
 * and only for the ranks of the first host. */
bool write_iterations(model_t *model, const point_t *point, bool communicates, FILE *file);
int ranks_on_first_host(const model_t *model, const point_t *point);

/* Runs SimGrid, and sets the point's `seconds` and `computing`. */
bool simulate(model_t *model, point_t *point);

/* Writes an SVG plot of the time per iteration against the number of ranks. */
bool write_plot(model_t *model, const point_t *points, int count, const char *path);

#endif
