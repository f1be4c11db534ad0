/* A family's settings. Each comes from the user's comm_options_t, or from its COMM_* environment variable if the option
 * isn't set. */
#ifndef LC_SETTINGS_H
#define LC_SETTINGS_H

#include "comm.h"

#include <sched.h>

enum { LC_TRACE_PATH_BYTES = 4000 };

typedef struct {
    bool shm, loopback, verify, stats, progress;
    bool gpu, device_copy, cuda_ipc, gpu_aware, force_gpu_aware, gpu_on_demand, nccl;
    int ranks, ranks_per_host; /* 0 if not set */
    uint64_t rack;             /* a hash of the name of this rank's rack */
    double timeout;            /* 0 if not set */
    uint64_t shuffle;          /* 0 if not set */
    void (*log)(const char *line, void *arg);
    void *log_arg;
    comm_idle_hook_t idle_hook; /* NULL until comm_set_idle_hook */
    void *idle_arg;
    cpu_set_t progress_cores;        /* empty if not set */
    char trace[LC_TRACE_PATH_BYTES]; /* "" if not set */
} lc_settings_t;

/* Fills in `settings` from the options and the environment variables. Even after a failure, `settings` is complete
 * enough to open a family, so that the other ranks can be told of the failure. */
int lc_settings_read(const char *call, const comm_options_t *options, lc_settings_t *settings);

void lc_settings_log(const lc_settings_t *settings, const char *line);

#endif
