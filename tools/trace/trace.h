/* A whole time-independent trace: its files, and what must be known of it before it runs. */
#ifndef LATCOMM_TRACE_H
#define LATCOMM_TRACE_H

#include "action.h"
#include "channels.h"

/* What trace_check finds. It holds no pointer, so that rank 0 can broadcast it. */
typedef struct {
    int ranks;
    /* Some rank's recording ends before its finalize. Messages that lack their other end are then skipped. */
    bool is_cut_short;
    uint64_t collectives; /* how many collectives every rank reaches */
    size_t largest_send;
    double most_flops; /* the most flops in any one action */
} trace_facts_t;

typedef struct {
    char **paths; /* one file for each rank, or a single file for all ranks */
    int path_count;
    trace_facts_t facts;
    channels_t channels;
} trace_t;

/* Finds the files: `path` is a list of them, one merged file, or a recording's directory. Call trace_close even if
 * this fails. */
bool trace_open(trace_t *trace, const char *path, fault_t *fault);
void trace_close(trace_t *trace);

/* Reads the whole trace, and fills in trace->facts. Refuses a bad line, and messages or collectives that don't match
 * between ranks. */
bool trace_check(trace_t *trace, fault_t *fault);

const char *trace_path(const trace_t *trace, int rank);

/* Returns the channel that counts an action's send or receive. Tags are taken modulo a prime, so that a trace with a
 * new tag for every message can't fill the memory. */
trace_channel_t *trace_channel(channels_t *channels, const action_t *action, int side);

/* Returns whether the action starts a send, if `side` is SENDING, or a receive, if it is RECEIVING. */
bool posts(const action_t *action, int side);

#endif
