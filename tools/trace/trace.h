/* A whole time-independent trace: its files, and what must be known of it before it runs. */
#ifndef LATCOMM_TRACE_H
#define LATCOMM_TRACE_H

#include "action.h"
#include "channels.h"

/* Plain numbers, for sending to other ranks. */
typedef struct {
    int ranks;
    bool is_cut_short;    /* a recording that ends without finalize: what lacks its other half is passed over */
    uint64_t collectives; /* that all ranks reach */
    size_t largest_send;
    double most_flops; /* in one action */
} trace_facts_t;

typedef struct {
    char **paths; /* by rank, or one for all */
    int path_count;
    trace_facts_t facts;
    channels_t channels;
} trace_t;

/* Finds the files: `path` is a list of them, one merged file, or a recording's directory. Close it either way. */
bool trace_open(trace_t *trace, const char *path, fault_t *fault);
void trace_close(trace_t *trace);

/* Reads all of it, and fills in the facts. Refuses a bad line, and ranks that don't fit together. */
bool trace_check(trace_t *trace, fault_t *fault);

const char *trace_path(const trace_t *trace, int rank);

/* The channel of one side of an action. Tags fall into a fixed number of classes, which bounds the memory. */
channel_t *trace_channel(channels_t *channels, const action_t *action, int side);

/* Whether the action starts a message on that side. */
bool posts(const action_t *action, int side);

#endif
