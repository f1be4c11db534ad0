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
    int rows;       /* how many rows of each matrix the file stores: 2 or 3 */
    bool big_endian;
    bool is_byte_order_guessed; /* the header doesn't state the byte order */
    uint64_t data_offset;
    checksum_kind_t checksum_kind;
    uint32_t checksum[2]; /* NERSC has only the first */
    double plaquette;     /* NaN unless the file states it */
} gauge_header_t;

/* Recognises a gauge file's format, and fills in `header`. `file` is the whole file, of which only the headers and the
 * first link are read. On success the file is known to be long enough for all the links. `given_dims` is from --dims,
 * or NULL: a file that states its extents must agree with it. */
bool gauge_header_parse(text_t file, const int *given_dims, gauge_header_t *header, problem_t *problem);

static inline size_t gauge_header_site_bytes(const gauge_header_t *header)
{
    return (size_t)NDIM * header->rows * COLORS * 2 * header->real_bytes;
}

uint64_t gauge_header_data_bytes(const gauge_header_t *header);

/* Stores the extents, unless they are past the limits. */
bool gauge_header_set_dims(gauge_header_t *header, const int64_t *dims, problem_t *problem);

/* Refuses a file whose `room` for links, in bytes, is not exactly what the header describes. */
bool gauge_header_check_room(const gauge_header_t *header, uint64_t room, problem_t *problem);

/* Reads an unsigned integer of up to 8 bytes. */
static inline uint64_t load_unsigned(const void *bytes, int count, bool big_endian)
{
    const unsigned char *byte = bytes;
    uint64_t value = 0;
    for (int i = 0; i < count; i++)
        value = value << 8 | byte[big_endian ? i : count - 1 - i];
    return value;
}

/* Reads a float or a double, in the file's precision and byte order. */
static inline double load_real(const gauge_header_t *header, const void *bytes)
{
    if (header->real_bytes == 4) {
        union {
            uint32_t bits;
            float value;
        } narrow = {(uint32_t)load_unsigned(bytes, 4, header->big_endian)};
        return narrow.value;
    }
    union {
        uint64_t bits;
        double value;
    } wide = {load_unsigned(bytes, 8, header->big_endian)};
    return wide.value;
}

/* Whether the first two rows in `data` have length 1, as in SU(3). They don't with a wrong precision or byte order. */
bool gauge_header_fits_first_link(const gauge_header_t *header, text_t data);

bool nersc_recognizes(text_t file);
bool nersc_parse(text_t file, gauge_header_t *header, problem_t *problem);
bool lime_recognizes(text_t file);
bool lime_parse(text_t file, const int *given_dims, gauge_header_t *header, problem_t *problem);

#endif
