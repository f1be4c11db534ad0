/* Messages past the reach of 32-bit counts. With staging, one takes up to four times its size in memory. */
#include "traffic.h"

static void send_huge(comm_t *comm, size_t bytes, size_t block_words)
{
    size_t words = bytes / sizeof(uint64_t);
    size_t blocks = words / block_words;
    size_t stride = block_words + 1;
    CHECK(blocks * block_words == words, "blocks of %zu words don't make %zu bytes", block_words, bytes);
    uint64_t *data = conformance_allocate(comm, blocks * stride * sizeof *data);
    comm_buffer_t buffer = comm_strided(data, block_words * sizeof *data, blocks, (ptrdiff_t)(stride * sizeof *data));
    if (comm_rank(comm) == 0) {
        for (size_t i = 0; i < blocks * stride; i++)
            data[i] = ~i;
        finish_request(comm, started_send(comm, buffer, 1, 0));
    } else {
        finish_request(comm, started_recv(comm, buffer, 0, 0));
        for (size_t start = 0; start < blocks * stride; start += stride) {
            for (size_t i = start; i < start + block_words; i++)
                CHECK(data[i] == ~i, "word %zu is wrong", i);
            CHECK(data[start + block_words] == 0, "the gap after word %zu was written", start + block_words - 1);
        }
    }
    free(data);
}

static const size_t past_31_bits = ((size_t)1 << 31) + 8; /* 17 * 15,790,321 words */
static const size_t past_32_bits = ((size_t)1 << 32) + 8; /* 177 * 3,033,169 words */

CONFORMANCE(message, contiguous_past_2_gib, .ranks = 2, .slow = true)
{
    send_huge(comm, past_31_bits, past_31_bits / sizeof(uint64_t));
}

CONFORMANCE(message, contiguous_past_4_gib, .ranks = 2, .slow = true)
{
    send_huge(comm, past_32_bits, past_32_bits / sizeof(uint64_t));
}

CONFORMANCE(message, strided_past_2_gib, .ranks = 2, .slow = true)
{
    send_huge(comm, past_31_bits, 17);
}

CONFORMANCE(message, strided_past_4_gib, .ranks = 2, .slow = true)
{
    send_huge(comm, past_32_bits, 177);
}
