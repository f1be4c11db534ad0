#include "message/checksum.h"

#include "base/copy.h"

#include <inttypes.h>
#include <zlib.h>

uint32_t lc_buffer_crc(const comm_buffer_t *buffer, size_t bytes)
{
    size_t block = lc_is_dense(buffer) ? bytes : buffer->block;
    uLong crc = 0;
    for (size_t offset = 0, i = 0; offset < bytes; offset += block, i++)
        crc = crc32_z(crc, (const Bytef *)buffer->base + (ptrdiff_t)i * buffer->stride,
                      bytes - offset < block ? bytes - offset : block);
    return (uint32_t)crc;
}

int lc_verify_send_unchanged(const lc_message_t *send, const char *call)
{
    if (lc_buffer_crc(&send->buffer, send->bytes) == send->extra->checksum.crc)
        return COMM_OK;
    char text[LC_ERROR_BYTES] = "";
    lc_message_describe(send, text, sizeof text);
    return lc_fail(send->comm, COMM_ERR_CORRUPT, call,
                   "%s: the send buffer of sequence number %" PRIu64 " was changed between its start and its wait",
                   text, send->extra->checksum.sequence);
}
