/* Turns a movement's parts into one direction's messages and copy jobs. Nothing here communicates.
 *
 * A message holds its parts one after another, each as whole sites with x fastest, so that its two ends may have any
 * layouts. A part that stays on the rank is copied straight from array to array, wherever one job can do that. */
#ifndef LC_ROUTINE_H
#define LC_ROUTINE_H

#include "redistribute/movement.h"

typedef struct {
    int peer;
    bool is_send, loopback;
    size_t bytes;
    /* If the message is a send: the jobs in on_host[LC_AT_START] that pack it. */
    int first_job, job_count;
} lc_routine_message_t;

enum { LC_AT_START, LC_AT_WAIT };

/* One rank's messages and copy jobs for one direction of a movement. Jobs name memory by an index, so a routine holds
 * no address. An array has its index in the movement, and message i has the number of arrays plus i. */
typedef struct {
    lc_routine_message_t *messages; /* the sends, and then the receives */
    int message_count, message_capacity, send_count;
    /* The jobs that the CPU runs and those that the GPU runs, each indexed by LC_AT_START and LC_AT_WAIT. */
    lc_job_list_t on_host[2], on_device[2];
    /* In on_host[LC_AT_START], the jobs before this index pack messages, and the rest copy within the rank. */
    int first_local_job;
} lc_routine_t;

/* Builds the routine that reads the arrays of the side `source`, LC_HELD or LC_WANTED, and writes those of the other
 * side. `on_device` says for each array whether it is in device memory. If memory runs out, this returns
 * COMM_ERR_MEMORY without setting comm_error(). Free the routine even then. */
int lc_routine_build(const lc_movement_t *movement, int source, const bool *on_device, lc_routine_t *routine);

void lc_routine_free(lc_routine_t *routine);

#endif
