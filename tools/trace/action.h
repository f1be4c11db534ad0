/* Parsing the lines of a trace in SimGrid's time-independent format. Each line is one action: "RANK ACTION
 * ARGUMENT...". */
#ifndef LATCOMM_ACTION_H
#define LATCOMM_ACTION_H

#include "comm.h"
#include "text_file.h"

enum { MOST_TRACE_RANKS = 1 << 20 };

#define LARGEST_MESSAGE ((size_t)1 << 40)
#define LONGEST_ACTION 1e7 /* seconds */
#define ANY_SIZE SIZE_MAX

typedef enum {
    DO_NOTHING,
    DO_INIT,
    DO_FINALIZE,
    DO_COMPUTE,
    DO_SLEEP,
    DO_SEND,
    DO_ISEND,
    DO_RECV,
    DO_IRECV,
    DO_SENDRECV,
    DO_TEST,
    DO_WAIT,
    DO_WAITALL,
    DO_COLLECTIVE
} deed_t;

typedef struct {
    const char *name;
    const char *required, *optional; /* one letter for each argument; see action.c */
    deed_t deed;
    /* The collective that replays the action. A scan has COMM_SENDRECV, since latcomm has no scan, and the replay
     * builds one from send-receives. */
    comm_collective_kind_t collective;
} action_kind_t;

enum { ACTION_KINDS = 31 };
extern const action_kind_t action_kinds[ACTION_KINDS];

enum { RECEIVING, SENDING };

/* One parsed line of a trace. Sizes are in bytes. Arrays of two are indexed by RECEIVING and SENDING. */
typedef struct {
    const action_kind_t *kind;
    int rank;
    int peers[2]; /* source and destination; COMM_NO_RANK if there is none */
    int tag, root;
    double amount;     /* the seconds of a sleep, or the flops of any other action */
    size_t bytes[2];   /* received and sent; a receive's may be ANY_SIZE */
    size_t *blocks[2]; /* the size of each rank's block, if the collective's line lists them; else NULL */
    size_t block;      /* the size of this rank's own block in a collective */
} action_t;

typedef struct {
    text_file_t file;
    int ranks;
    size_t default_unit; /* bytes of an element where a line names no datatype */
    size_t *blocks;
} action_reader_t;

/* Opens a file of the trace of a job with `ranks` ranks. Call actions_close even if this fails. */
bool actions_open(action_reader_t *reader, const char *path, int ranks, fault_t *fault);
void actions_close(action_reader_t *reader);

/* Reads the next action of `rank`, or of any rank if that is negative. The action is valid until the next call. Returns
 * false at the end of the file, and after a fault, which sets file.failed. */
bool actions_next(action_reader_t *reader, int rank, action_t *action);

/* Returns the rank that a line begins with, or -1 unless the line has a rank and then an action. */
int rank_of_line(const char *line);

#endif
