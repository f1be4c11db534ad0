/* The functions of lc_gpu_memory_t (message/gpu_memory.h) that serve a user's messages. */
#ifndef LC_DEVICE_MESSAGE_H
#define LC_DEVICE_MESSAGE_H

#include "device/gpu.h"
#include "message/request.h"

int lc_device_message_start(lc_user_message_t *self);

/* Delivers a receive and releases the sender's slot. It is called after a failure too. */
int lc_device_message_finish(lc_user_message_t *self, const char *call);

/* Frees the message's state for the GPU, started or not, and never waits. It comes after lc_message_destroy, and
 * `was_active` tells whether that withdrew a message in flight. */
void lc_device_message_release(lc_user_message_t *self, bool was_active);

comm_route_t lc_device_message_route(const lc_user_message_t *self);
int lc_device_message_set_stream(lc_user_message_t *self, comm_stream_t stream, bool dry_run, const char *call);

/* Collective, when no rank has a request. Fails if a message that was sent still lies in its sender's device memory. */
int lc_device_messages_require_none(comm_t *root, const char *call);

/* Frees the family's state, once it has no message left. */
void lc_device_messages_close(comm_t *root);

#endif
