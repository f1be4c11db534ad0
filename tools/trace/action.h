/* One line of a time-independent trace: "RANK ACTION ARGUMENT...". */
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
    comm_collective_kind_t collective; /* COMM_SENDRECV for a scan, which the replay makes of send-receives */
} action_kind_t;

enum { ACTION_KINDS = 31 };
extern const action_kind_t action_kinds[ACTION_KINDS];

enum { RECEIVING, SENDING };

/* Sizes are in bytes. */
typedef struct {
    const action_kind_t *kind;
    int rank;
    int peers[2]; /* source and destination; COMM_NO_RANK if there is none */
    int tag, root;
    double amount;     /* flops or seconds */
    size_t bytes[2];   /* received and sent; a receive's may be ANY_SIZE */
    size_t *blocks[2]; /* by rank, in the collectives that list them; else NULL */
    size_t block;      /* a collective's `count` */
} action_t;

typedef struct {
    text_file_t file;
    int ranks;
    size_t default_unit; /* bytes of an element where a line names no datatype */
    size_t *blocks;
} action_reader_t;

/* Call actions_close even if opening fails. */
bool actions_open(action_reader_t *reader, const char *path, int ranks, fault_t *fault);
void actions_close(action_reader_t *reader);

/* Reads the next action of `rank`, or of any rank if that is negative. The action is valid until the next call. Returns
 * false at the end of the file, and after a fault, which sets file.failed. */
bool actions_next(action_reader_t *reader, int rank, action_t *action);

/* The rank that a line begins with, if an action follows it; else -1. */
int rank_of_line(const char *line);

#endif
