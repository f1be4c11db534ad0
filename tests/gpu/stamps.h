/* A small solver on a two-dimensional grid. Each round, a kernel checks that every ghost has its owner's stamp of the
 * last round, and stamps the field anew; an exchange follows on the same stream. The round is counted on the GPU. */
#ifndef STAMPS_H
#define STAMPS_H

#include "comm_cuda.h"
#include "comm_kernel.h"

enum { STAMP_FACES = 4 };

typedef struct {
    uint32_t round, wrong;
} stamp_state_t;

typedef struct {
    uint32_t *field;
    const uint32_t *ghosts[STAMP_FACES];
    uint32_t rank, owners[STAMP_FACES];
    uint32_t site_words, face_words; /* the field has two by two sites, and so twice as many */
    stamp_state_t *state;
    uint64_t delay_nanoseconds;
} stamp_args_t;

COMM_DECLARE_KERNEL(stamp_kernel);

typedef struct {
    comm_t *comm;
    comm_grid_t *grid;
    comm_halo_t *halo;
    cudaStream_t stream;
    stamp_args_t args;
} stamper_t;

/* `options` needs no extents. Every dimension takes the real route. */
int stamper_try_open(stamper_t *stamper, comm_t *comm, comm_halo_options_t options);
stamper_t stamper_open(comm_t *comm, comm_halo_options_t options);
void stamper_launch(stamper_t *stamper);
void stamper_round(stamper_t *stamper);

/* Checks that the ghosts were right after each of `rounds` exchanges. */
void stamper_check(stamper_t *stamper, uint32_t rounds);
void stamper_close(stamper_t *stamper);

comm_route_t stamper_route(const stamper_t *stamper, int face);

/* A family like `comm`'s, in which each run of `ranks_per_host` ranks is a host, with shared memory on and checking off
 * unless `options` says otherwise. */
comm_t *family_with(comm_t *comm, int ranks_per_host, comm_options_t options);

void run_on_part(comm_t *comm, int ranks, void (*run)(comm_t *comm));

/* Runs on a family of as many ranks as have a GPU each, in which NCCL carries everything. Without NCCL it says that it
 * skipped. `options` may set more. */
void run_on_nccl(comm_t *comm, comm_options_t options, void (*run)(comm_t *comm));

/* Runs on as many ranks as leave at most two on a GPU. Threads that share one and replay graphs need a hardware queue
 * for each stream, and by default there are eight. */
void run_with_few_sharers(comm_t *comm, void (*run)(comm_t *comm));

/* Captures one round, and then waits for all ranks. */
cudaGraphExec_t stamper_capture_round(stamper_t *stamper);

/* For comm_options_t.log. */
void ignore_warning(const char *line, void *arg);

/* A stream that neither waits for the legacy one nor makes it wait. */
cudaStream_t new_stream(const comm_t *comm);

/* Holds up what is queued next on the stream. */
void delay_stream(const comm_t *comm, cudaStream_t stream);

/* Ends the capture of `stream`, and waits for all ranks. */
cudaGraphExec_t end_capture(comm_t *comm, cudaStream_t stream);

/* A case for the first so many ranks. They are a split, since not every backend can clone a team. */
#define CONFORMANCE_ON_PART(suite, title, count, is_slow)                                                              \
    static void title(comm_t *comm);                                                                                   \
    CONFORMANCE(suite, title, .min_ranks = (count), .slow = (is_slow))                                                 \
    {                                                                                                                  \
        run_on_part(comm, count, title);                                                                               \
    }                                                                                                                  \
    static void title(comm_t *comm)

#endif
