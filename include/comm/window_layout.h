/* The types of a window (comm_window.h) that host code and kernels share. It includes nothing, so that NVRTC can read
 * it. */
#ifndef COMM_WINDOW_LAYOUT_H
#define COMM_WINDOW_LAYOUT_H

typedef unsigned long long comm_word_t;

/* Which threads of a kernel make a call together, with equal arguments. All of them get the same result. */
typedef enum {
    COMM_SCOPE_THREAD = 0,
    COMM_SCOPE_WARP = 1, /* every thread of the warp; a block's last warp may be short */
    COMM_SCOPE_BLOCK = 2
} comm_scope_t;

/* What a call in a kernel returns. The numbers are those of COMM_OK, COMM_ERR_ARGUMENT and COMM_ERR_TIMEOUT. */
enum { COMM_DEVICE_OK = 0, COMM_DEVICE_BAD_ARGUMENT = -1, COMM_DEVICE_TIMEOUT = -8 };

/* The rest of this file is private, except for `rank` and `size` in comm_device_window_t. Users' kernels are compiled
 * against these structs, so their layout can't change. */

enum { COMM_WINDOW_PUT = 1, COMM_WINDOW_SIGNAL, COMM_WINDOW_WAIT, COMM_WINDOW_BARRIER };

typedef struct {
    comm_word_t call; /* the first call that failed, such as COMM_WINDOW_PUT; 0 if none has */
    comm_word_t offset, bytes;
    int status, scope, peer, slot;
} comm_window_fault_t;

/* What a rank keeps for one peer. Each rank writes its own row of counters in the peer's memory. A row has a counter
 * for each slot of comm_device_signal, then one for each slot of comm_device_barrier. Every counter has one writer, so
 * no atomic operation crosses between GPUs, which PCIe couldn't carry. */
typedef struct {
    char *ghosts;
    comm_word_t ghost_bytes;
    comm_word_t *outgoing; /* this rank's row in the peer's memory */
    comm_word_t *incoming; /* the peer's row here */
    /* For each slot, how many signals this rank has sent to the peer, and how many of the peer's its waits have
     * taken. */
    comm_word_t *sent, *taken;
} comm_window_peer_t;

typedef struct {
    int rank, size; /* this rank's number in the window's communicator, and the number of ranks there */
    int slots;
    comm_word_t timeout_ns;
    const comm_window_peer_t *peers;
    comm_word_t *barriers_passed;
    comm_window_fault_t *fault;
    comm_word_t reserved[2];
} comm_device_window_t;

#endif
