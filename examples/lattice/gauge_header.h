/* What a gauge file says about itself. The parsers are pure functions on bytes: they neither allocate nor do I/O. */
#ifndef LATTICE_GAUGE_HEADER_H
#define LATTICE_GAUGE_HEADER_H

#include "problem.h"
#include "su3.h"
#include "text.h"

enum { MAX_EXTENT = 1 << 16, MAX_VOLUME_LOG2 = 40 };

typedef enum { CHECKSUM_ABSENT, CHECKSUM_MILC, CHECKSUM_NERSC, CHECKSUM_SCIDAC } checksum_kind_t;

typedef struct {
    int dims[NDIM];
    int real_bytes; /* 4 or 8 */
    int rows;       /* stored per matrix: 2 or 3 */
    bool big_endian;
    uint64_t data_offset;
    checksum_kind_t checksum_kind;
    uint32_t checksum[2]; /* NERSC has only the first */
    double plaquette;     /* NaN unless the file states it */
} gauge_header_t;

/* `file` is the whole file, of which only the headers are looked at. On success all the data lies inside it. */
bool gauge_header_parse(text_t file, gauge_header_t *header, problem_t *problem);

static inline size_t gauge_header_site_bytes(const gauge_header_t *header)
{
    return (size_t)NDIM * header->rows * COLORS * 2 * header->real_bytes;
}

uint64_t gauge_header_data_bytes(const gauge_header_t *header);

/* Stores the extents, unless they are past the limits. */
bool gauge_header_set_dims(gauge_header_t *header, const int64_t *dims, problem_t *problem);

/* Whether the room that the file has for data is just what the header describes. */
bool gauge_header_check_room(const gauge_header_t *header, uint64_t room, problem_t *problem);

/* An unsigned integer of up to 8 bytes. */
static inline uint64_t load_unsigned(const void *bytes, int count, bool big_endian)
{
    const unsigned char *byte = bytes;
    uint64_t value = 0;
    for (int i = 0; i < count; i++)
        value = value << 8 | byte[big_endian ? i : count - 1 - i];
    return value;
}

bool nersc_recognizes(text_t file);
bool nersc_parse(text_t file, gauge_header_t *header, problem_t *problem);
bool lime_recognizes(text_t file);
bool lime_parse(text_t file, gauge_header_t *header, problem_t *problem);

#endif
