/* A backend that counts what it is asked to move, on top of another. */
#ifndef COUNTING_H
#define COUNTING_H

#include "comm_backend.h"

#include <stdatomic.h>

typedef struct {
    atomic_long sends, receives, bytes_received;
    atomic_long tests_elsewhere; /* by another thread than the one that declared the transfer */
    atomic_long envelopes;       /* sends with tag 0 */
} traffic_count_t;

/* Wraps `inner`, or the build's backend if that is NULL. Call it before any rank starts. It has at most `tags` tags. */
const comm_backend_t *counting_backend(const comm_backend_t *inner, int tags);

/* Of a rank as the backend's `open` numbered it. */
traffic_count_t *traffic_of(int rank);

#endif
