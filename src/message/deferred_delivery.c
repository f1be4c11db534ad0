#include "message/deferred_delivery.h"

#include "base/copy.h"

#include <stdlib.h>
#include <string.h>

comm_buffer_t lc_defer_delivery(const lc_message_t *message, comm_buffer_t buffer, void **held)
{
    size_t bytes = buffer.block * buffer.count;
    if (message->flags & LC_SEND || !bytes)
        return buffer;
    /* The user's buffer is filled with NaN, unless the receive allows a shorter message. Such a receive must leave the
     * bytes beyond the message unchanged. */
    for (size_t i = 0; i < buffer.count && !(message->flags & LC_ALLOW_SHORT); i++)
        memset((char *)buffer.base + (ptrdiff_t)i * buffer.stride, 0xff, buffer.block);
    if (!*held)
        *held = malloc(bytes);
    return *held ? comm_contiguous(*held, bytes) : buffer;
}

void lc_deliver_deferred(const lc_message_t *message, const comm_buffer_t *buffer, const void *held)
{
    lc_unpack(buffer, 0, held, message->sent_bytes);
}
