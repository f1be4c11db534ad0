/* The functions of lc_gpu_memory_t (message/gpu_memory.h) that serve a user's messages. */
#ifndef LC_DEVICE_MESSAGE_H
#define LC_DEVICE_MESSAGE_H

#include "device/gpu.h"
#include "message/request.h"

int lc_device_message_start(lc_user_message_t *self);

/* For a receive that has completed, copies the data into the user's buffer if it isn't there yet, and releases any slot
 * that it took up in the sender's pool. It must be called for a failed receive too. Does nothing for a send. */
int lc_device_message_finish(lc_user_message_t *self, const char *call);

/* Frees the message's state for the GPU, whether or not the message is started, and never waits. Call it after
 * lc_message_destroy. `was_active` says whether that call withdrew a message in flight. */
void lc_device_message_release(lc_user_message_t *self, bool was_active);

comm_route_t lc_device_message_route(const lc_user_message_t *self);
int lc_device_message_set_stream(lc_user_message_t *self, comm_stream_t stream, bool dry_run, const char *call);

/* Collective. Fails if a message that has been sent is still in its sender's device memory, waiting to be received. No
 * rank may have a request when this is called. */
int lc_device_messages_require_none(comm_t *root, const char *call);

/* Frees what the family keeps for messages in device memory, including its send pool. All messages must have been
 * freed. */
void lc_device_messages_close(comm_t *root);

#endif
