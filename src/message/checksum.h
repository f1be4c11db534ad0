/* Checking mode's CRCs of buffers. */
#ifndef LC_CHECKSUM_H
#define LC_CHECKSUM_H

#include "message/carrying.h"

uint32_t lc_buffer_crc(const comm_buffer_t *buffer, size_t bytes);

/* Fails with COMM_ERR_CORRUPT if a send's buffer has changed since the send was started. Call it in checking mode, in
 * the wait for a send that has succeeded. */
int lc_verify_send_unchanged(const lc_message_t *send, const char *call);

#endif
