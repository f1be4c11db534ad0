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
    int first_job, job_count; /* of a send: the host's jobs that pack it */
} lc_routine_message_t;

enum { LC_AT_START, LC_AT_WAIT };

/* Jobs name an array by its index in the movement, and message i by the number of arrays plus i. So nothing in a
 * routine holds an address. */
typedef struct {
    lc_routine_message_t *messages; /* the sends, and then the receives */
    int message_count, message_capacity, send_count;
    lc_job_list_t on_host[2], on_device[2]; /* by LC_AT_START and LC_AT_WAIT */
    int first_local_job;                    /* the host's copies within the rank follow those that pack */
} lc_routine_t;

/* Builds the routine that reads the side `source`, LC_HELD or LC_WANTED. `on_device` says where each array lies. It
 * returns COMM_ERR_MEMORY without setting comm_error(). Free the routine even then. */
int lc_routine_build(const lc_movement_t *movement, int source, const bool *on_device, lc_routine_t *routine);

void lc_routine_free(lc_routine_t *routine);

#endif
