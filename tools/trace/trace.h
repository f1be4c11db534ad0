/* A whole time-independent trace: its files, and what must be known of it before it runs. */
#ifndef LATCOMM_TRACE_H
#define LATCOMM_TRACE_H

#include "action.h"
#include "channels.h"

/* What trace_check finds. It holds no pointer, so that rank 0 can broadcast it. */
typedef struct {
    int ranks;
    bool is_cut_short;    /* a recording without finalize; messages that lack their other end are skipped */
    uint64_t collectives; /* how many of them every rank reaches */
    size_t largest_send;
    double most_flops; /* in one action */
} trace_facts_t;

typedef struct {
    char **paths; /* by rank, or one for all */
    int path_count;
    trace_facts_t facts;
    channels_t channels;
} trace_t;

/* Finds the files: `path` is a list of them, one merged file, or a recording's directory. Call trace_close even if
 * this fails. */
bool trace_open(trace_t *trace, const char *path, fault_t *fault);
void trace_close(trace_t *trace);

/* Reads all of it, and fills in the facts. Refuses a bad line, and ranks that don't fit together. */
bool trace_check(trace_t *trace, fault_t *fault);

const char *trace_path(const trace_t *trace, int rank);

/* The channel of an action's send or receive. Tags are taken modulo a prime, so that a trace with a new tag for every
 * message can't fill the memory. */
channel_t *trace_channel(channels_t *channels, const action_t *action, int side);

/* Whether the action starts a message on that side. */
bool posts(const action_t *action, int side);

#endif
