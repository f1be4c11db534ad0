/* Telling the formats apart, the checks that all of them share, and MILC's fixed header. */
#include "gauge_header.h"

#include <inttypes.h>
#include <string.h>

enum { MILC_MAGIC = 20103, MILC_DIMS_AT = 4, MILC_ORDER_AT = 84, MILC_CHECKSUMS_AT = 88, MILC_HEADER_BYTES = 96 };

uint64_t gauge_header_data_bytes(const gauge_header_t *header)
{
    uint64_t bytes = gauge_header_site_bytes(header);
    for (int mu = 0; mu < NDIM; mu++)
        bytes *= (uint64_t)header->dims[mu];
    return bytes;
}

bool gauge_header_set_dims(gauge_header_t *header, const int64_t *dims, problem_t *problem)
{
    int64_t volume = 1;
    for (int mu = 0; mu < NDIM; mu++) {
        if (dims[mu] < 1 || dims[mu] > MAX_EXTENT || volume * dims[mu] > (int64_t)1 << MAX_VOLUME_LOG2)
            return REFUSE(problem,
                          "a lattice of %" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64
                          " is out of range: extents go from 1 to %d, with at most 2^%d sites in all",
                          dims[0], dims[1], dims[2], dims[3], MAX_EXTENT, MAX_VOLUME_LOG2);
        volume *= dims[mu];
        header->dims[mu] = (int)dims[mu];
    }
    return true;
}

bool gauge_header_check_room(const gauge_header_t *header, uint64_t room, problem_t *problem)
{
    uint64_t needed = gauge_header_data_bytes(header);
    const int *dims = header->dims;
    if (room != needed)
        return REFUSE(problem, "%s: a %d,%d,%d,%d lattice takes %" PRIu64 " bytes of links, but the file has %" PRIu64,
                      room < needed ? "truncated" : "damaged", dims[0], dims[1], dims[2], dims[3], needed, room);
    return true;
}

bool gauge_header_fits_first_link(const gauge_header_t *header, text_t data)
{
    if (data.length < gauge_header_site_bytes(header))
        return false;
    for (int row = 0; row < 2; row++) {
        double norm2 = 0;
        for (int i = 0; i < 2 * COLORS; i++, data = text_skip(data, (size_t)header->real_bytes))
            norm2 += load_real(header, data.start) * load_real(header, data.start);
        if (!(fabs(norm2 - 1) < 1e-4))
            return false;
    }
    return true;
}

static bool has_milc_magic(text_t file, bool big_endian)
{
    return file.length >= 4 && load_unsigned(file.start, 4, big_endian) == MILC_MAGIC;
}

static uint32_t milc_word(text_t file, const gauge_header_t *header, size_t offset)
{
    return (uint32_t)load_unsigned(file.start + offset, 4, header->big_endian);
}

static bool milc_parse(text_t file, gauge_header_t *header, problem_t *problem)
{
    if (file.length < MILC_HEADER_BYTES)
        return REFUSE(problem, "truncated: a MILC header takes %d bytes, but the file has %zu", MILC_HEADER_BYTES,
                      file.length);
    header->big_endian = has_milc_magic(file, true);
    header->real_bytes = 4;
    header->data_offset = MILC_HEADER_BYTES;
    header->checksum_kind = CHECKSUM_MILC;
    header->checksum[0] = milc_word(file, header, MILC_CHECKSUMS_AT);
    header->checksum[1] = milc_word(file, header, MILC_CHECKSUMS_AT + 4);

    uint32_t order = milc_word(file, header, MILC_ORDER_AT);
    if (order != 0)
        return REFUSE(problem, "the MILC site order is %" PRIu32 ", and only the natural order, 0, can be read", order);
    int64_t dims[NDIM];
    for (size_t mu = 0; mu < NDIM; mu++)
        dims[mu] = (int32_t)milc_word(file, header, MILC_DIMS_AT + 4 * mu);
    return gauge_header_set_dims(header, dims, problem) &&
           gauge_header_check_room(header, file.length - MILC_HEADER_BYTES, problem);
}

static bool parse_any_format(text_t file, const int *given_dims, gauge_header_t *header, problem_t *problem)
{
    *header = (gauge_header_t){.rows = COLORS, .big_endian = true, .plaquette = NAN};
    if (file.length == 0)
        return REFUSE(problem, "the file is empty");
    if (has_milc_magic(file, true) || has_milc_magic(file, false))
        return milc_parse(file, header, problem);
    if (lime_recognizes(file))
        return lime_parse(file, given_dims, header, problem);
    if (nersc_recognizes(file))
        return nersc_parse(file, header, problem);
    return REFUSE(problem, "unknown format: this is not a MILC, NERSC, ILDG or SciDAC gauge file");
}

bool gauge_header_parse(text_t file, const int *given_dims, gauge_header_t *header, problem_t *problem)
{
    if (!parse_any_format(file, given_dims, header, problem))
        return false;
    const int *dims = header->dims;
    if (given_dims && memcmp(given_dims, dims, sizeof header->dims) != 0)
        return REFUSE(problem, "the file says that its lattice is %d,%d,%d,%d, which is not what --dims says", dims[0],
                      dims[1], dims[2], dims[3]);
    return true;
}
