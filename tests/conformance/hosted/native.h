/* The little of MPI or QMP that the host program needs, so that its scenarios are written once for both. */
#ifndef NATIVE_H
#define NATIVE_H

#include "comm.h"

void native_init(int *argc, char ***argv);
void native_finalize(void);
bool native_is_running(void);
int native_rank(void);
int native_size(void);
void native_barrier(void);

extern const struct native_traits {
    bool has_tags;     /* a message on the backend's route can finish while one end is outside latcomm */
    bool ends_at_exit; /* if latcomm started it, rather than at the last finalize */
} native_traits;

int native_adopt_all(const comm_options_t *options, comm_t **comm);

/* All ranks call this, but only those from `first` on call latcomm. The others get NULL. */
int native_adopt_from(int first, comm_t **comm);

/* The sum of `value` over an export of `comm`, and this rank's number there. */
int native_sum_on_export(comm_t *comm, int value, int *rank);

/* The host's own traffic among all ranks: starts the receive, calls `meanwhile`, then sends and finishes both. A
 * peer of -1 leaves that direction out. On MPI the receive takes any source and tag; QMP has no tags to choose from. */
typedef struct {
    comm_buffer_t send, recv; /* contiguous */
    int to, from, tag;
} native_traffic_t;

void native_exchange(native_traffic_t traffic, void (*meanwhile)(comm_t *comm, int tag), comm_t *comm);

/* Checks of what only this library has. */
void native_check_extras(void);

#endif
