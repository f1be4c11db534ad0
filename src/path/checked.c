/* The path of checking mode. A second message, the checksum, goes beside each message. It holds the payload's size and
 * CRC, and a sequence number that counts the sender's messages to that peer. */
#include "base/hash.h"
#include "path/paths.h"

#include <inttypes.h>
#include <stdlib.h>

enum { REMEMBERED_KEYS = 64 };

typedef struct {
    lc_key_t key;
    uint64_t turn;
    lc_checksum_t checksum;
} check_record_t;

typedef struct lc_checksums {
    uint64_t sent, expected;
    /* The last message received with each key, indexed by a hash of the key. Keys with the same index overwrite each
     * other. */
    check_record_t latest[REMEMBERED_KEYS];
} lc_checksums_t;

static void check_receive(lc_message_t *message, uint32_t crc)
{
    lc_checksum_t checksum = message->extra->checksum;
    lc_key_t key = message->key;
    check_record_t *latest =
        &message->peer->checksums
             ->latest[lc_hash_value(lc_hash_value(key.address, key.tag), key.context) % REMEMBERED_KEYS];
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
    *latest = (check_record_t){key, message->extra->turn, checksum};
}

static void await_parts(lc_message_t *message)
{
    lc_message_extra_t *extra = message->extra;
    const lc_message_t *payload = &extra->parts[LC_PAYLOAD], *checksum = &extra->parts[LC_CHECKSUM];
    if (payload->active || checksum->active)
        return;
    message->sent_bytes = message->flags & LC_SEND ? message->bytes : payload->sent_bytes;
    if (message->sent_bytes == SIZE_MAX && checksum->status == COMM_OK)
        message->sent_bytes = extra->checksum.bytes;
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
        extra->checksum = (lc_checksum_t){.sequence = ++checksums->sent,
                                          .bytes = message->bytes,
                                          .crc = lc_buffer_crc(&message->buffer, message->bytes)};
    else
        extra->turn = ++checksums->expected;
    lc_message_t *payload = lc_message_part(message, LC_PAYLOAD, 0, 0);
    payload->flags |= message->flags & LC_ALLOW_SHORT;
    lc_message_start(lc_message_part(message, LC_CHECKSUM, 0, LC_KEY_CHECKSUM),
                     comm_contiguous(&extra->checksum, sizeof extra->checksum));
    lc_message_start(payload, message->buffer);
    lc_compound_watch(message, await_parts);
}
