#include "checksum.h"

#include <zlib.h>

static uint32_t rotate_left(uint32_t word, unsigned bits)
{
    return word << bits | word >> (-bits & 31);
}

static void add_rotated(uint32_t word, uint64_t position, uint32_t *sums)
{
    sums[0] ^= rotate_left(word, position % 29);
    sums[1] ^= rotate_left(word, position % 31);
}

void checksum_add_site(const gauge_header_t *header, uint64_t global_site, const unsigned char *bytes, uint32_t *sums)
{
    size_t words = gauge_header_site_bytes(header) / 4;
    switch (header->checksum_kind) {
    case CHECKSUM_MILC:
        for (size_t i = 0; i < words; i++)
            add_rotated((uint32_t)load_unsigned(bytes + 4 * i, 4, header->big_endian), global_site * words + i, sums);
        break;
    case CHECKSUM_NERSC:
        for (size_t i = 0; i < words; i++)
            sums[0] += (uint32_t)load_unsigned(bytes + 4 * i, 4, header->big_endian);
        break;
    case CHECKSUM_SCIDAC:
        add_rotated((uint32_t)crc32(0, bytes, (uInt)(4 * words)), global_site, sums);
        break;
    case CHECKSUM_ABSENT:
        break;
    }
}

int checksum_combine(comm_t *comm, const gauge_header_t *header, uint32_t *sums)
{
    return comm_allreduce(comm, sums, 2, COMM_UINT32, header->checksum_kind == CHECKSUM_NERSC ? COMM_SUM : COMM_XOR);
}
