/* Checking mode. Beside each message goes a checksum, with the link's sequence number and the payload's CRC. */
#include "base/copy.h"
#include "base/hash.h"
#include "message/match.h"
#include "path/paths.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

enum { REMEMBERED_KEYS = 64, PAYLOAD = 0, CHECKSUM = 1 };

typedef struct {
    lc_key_t key;
    uint64_t turn;
    lc_checksum_t checksum;
} memory_t;

typedef struct lc_checksums {
    uint64_t sent, expected;
    memory_t latest[REMEMBERED_KEYS]; /* received, by a hash of the key */
} lc_checksums_t;

uint32_t lc_buffer_crc(const comm_buffer_t *buffer, size_t bytes)
{
    size_t block = lc_is_dense(buffer) ? bytes : buffer->block;
    uLong crc = 0;
    for (size_t offset = 0, i = 0; offset < bytes; offset += block, i++)
        crc = crc32_z(crc, (const Bytef *)buffer->base + (ptrdiff_t)i * buffer->stride,
                      bytes - offset < block ? bytes - offset : block);
    return (uint32_t)crc;
}

static void check_receive(lc_message_t *message, uint32_t crc)
{
    lc_checksum_t checksum = message->extra->checksum;
    lc_key_t key = message->key;
    memory_t *latest = &message->peer->checksums
                            ->latest[lc_hash_value(lc_hash_value(key.path, key.tag), key.context) % REMEMBERED_KEYS];
    bool known = latest->turn && latest->turn < message->extra->turn && lc_same_key(latest->key, key);
    if (known && checksum.sequence <= latest->checksum.sequence)
        lc_message_fail(message, COMM_ERR_CORRUPT,
                        "sequence number %" PRIu64 " came after %" PRIu64 ": an old message was delivered again",
                        checksum.sequence, latest->checksum.sequence);
    else if (crc != checksum.crc && known && crc == latest->checksum.crc)
        lc_message_fail(message, COMM_ERR_CORRUPT,
                        "sequence number %" PRIu64 " has the bytes of %" PRIu64 ": an old message was delivered again",
                        checksum.sequence, latest->checksum.sequence);
    else if (crc != checksum.crc)
        lc_message_fail(message, COMM_ERR_CORRUPT,
                        "sequence number %" PRIu64 " was sent with CRC %08" PRIx32 " and arrived with %08" PRIx32,
                        checksum.sequence, checksum.crc, crc);
    else
        lc_message_complete(message, COMM_OK);
    *latest = (memory_t){key, message->extra->turn, checksum};
}

static void await_parts(lc_message_t *message)
{
    lc_message_extra_t *extra = message->extra;
    const lc_message_t *payload = &extra->parts[PAYLOAD], *checksum = &extra->parts[CHECKSUM];
    if (payload->active || checksum->active)
        return;
    message->sent_bytes = message->flags & LC_SEND ? message->bytes : payload->sent_bytes;
    if (payload->status != COMM_OK || checksum->status != COMM_OK) {
        lc_compound_complete(message, payload->status != COMM_OK ? payload : checksum, COMM_OK);
        return;
    }
    lc_list_remove(&extra->compound_link);
    if (message->flags & LC_SEND)
        lc_message_complete(message, COMM_OK);
    else
        check_receive(message, lc_buffer_crc(&message->buffer, message->sent_bytes));
}

void lc_checked_start(lc_message_t *message)
{
    lc_message_extra_t *extra = lc_message_extra(message);
    if (!extra)
        return;
    if (!message->peer->checksums)
        message->peer->checksums = calloc(1, sizeof(lc_checksums_t));
    lc_checksums_t *checksums = message->peer->checksums;
    if (!checksums) {
        lc_message_complete(message, COMM_ERR_MEMORY);
        return;
    }
    if (message->flags & LC_SEND)
        extra->checksum =
            (lc_checksum_t){.sequence = ++checksums->sent, .crc = lc_buffer_crc(&message->buffer, message->bytes)};
    else
        extra->turn = ++checksums->expected;
    lc_message_t *payload = lc_message_part(message, PAYLOAD, 0, 0);
    payload->flags |= message->flags & LC_ALLOW_SHORT;
    lc_message_start(lc_message_part(message, CHECKSUM, 0, LC_KEY_CHECKSUM),
                     comm_contiguous(&extra->checksum, sizeof extra->checksum));
    lc_message_start(payload, message->buffer);
    lc_compound_watch(message, await_parts);
}

int lc_checked_verify_send(const lc_message_t *send, const char *call)
{
    if (lc_buffer_crc(&send->buffer, send->bytes) == send->extra->checksum.crc)
        return COMM_OK;
    char text[LC_ERROR_BYTES] = "";
    lc_message_describe(send, text, sizeof text);
    return lc_fail(send->comm, COMM_ERR_CORRUPT, call,
                   "%s: the send buffer of sequence number %" PRIu64 " was changed between its start and its wait",
                   text, send->extra->checksum.sequence);
}
