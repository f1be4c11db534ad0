/* A user's message whose buffer is device memory. Declaring has no handshake, so the peer may hold either kind, and
 * the message travels as the host's would: from or to pinned memory, unless the backend can take it as it is. */
#ifndef LC_DEVICE_BUFFER_H
#define LC_DEVICE_BUFFER_H

#include "core/gpu_memory.h"
#include "core/message.h"

/* *pinned starts as NULL, and is kept until lc_device_buffer_release. A send's data is out of the GPU on return, so
 * that messages stay in order and need nothing more of this rank. */
int lc_device_buffer_start(lc_message_t *message, const comm_buffer_t *buffer, void **pinned);

/* For a message that went well. */
int lc_device_buffer_finish(lc_message_t *message, const comm_buffer_t *buffer, const void *pinned, const char *call);

void lc_device_buffer_release(comm_t *comm, const comm_buffer_t *buffer, void *pinned);

comm_route_t lc_device_buffer_route(const lc_message_t *message, const comm_buffer_t *buffer);

#endif
