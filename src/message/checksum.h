/* Checking mode's CRCs of buffers. */
#ifndef LC_CHECKSUM_H
#define LC_CHECKSUM_H

#include "message/carrying.h"

uint32_t lc_buffer_crc(const comm_buffer_t *buffer, size_t bytes);

/* In the wait for a checked send that went well: fails unless its buffer is as it was at the start. */
int lc_verify_send_unchanged(const lc_message_t *send, const char *call);

#endif
