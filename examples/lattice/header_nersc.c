/* NERSC: lines of KEY = value between BEGIN_HEADER and END_HEADER, then the data. */
#include "gauge_header.h"

#include <string.h>

enum { MAX_HEADER_BYTES = 1 << 20 };

enum { DIMENSION_1, DATATYPE = NDIM, FLOATING_POINT, CHECKSUM, PLAQUETTE, KEY_COUNT };

static const char *const key_names[KEY_COUNT] = {"DIMENSION_1", "DIMENSION_2",    "DIMENSION_3", "DIMENSION_4",
                                                 "DATATYPE",    "FLOATING_POINT", "CHECKSUM",    "PLAQUETTE"};

static const struct {
    const char *name;
    int real_bytes;
    bool big_endian, is_guess;
} number_formats[] = {{"IEEE32BIG", 4, true, false}, {"IEEE32LITTLE", 4, false, false}, {"IEEE32", 4, false, true},
                      {"IEEE64BIG", 8, true, false}, {"IEEE64LITTLE", 8, false, false}, {"IEEE64", 8, false, true}};

/* Returns the start of the file, without the byte order mark or blank lines that editors may put in front. */
static text_t without_preamble(text_t file)
{
    text_t text = text_head(file, MAX_HEADER_BYTES);
    if (text_starts_with(text, "\xef\xbb\xbf"))
        text = text_skip(text, 3);
    return text_trim(text);
}

bool nersc_recognizes(text_t file)
{
    return text_starts_with(without_preamble(file), "BEGIN_HEADER");
}

static bool store_value(text_t line, text_t *values, problem_t *problem)
{
    text_t name = text_trim(text_take(&line, "="));
    text_t value = text_trim(line);
    for (int key = 0; key < KEY_COUNT; key++) {
        if (!text_equals(name, key_names[key]))
            continue;
        if (values[key].start && !text_equals(values[key], text_show(value).string))
            return REFUSE(problem, "the NERSC header gives %s twice, as '%s' and as '%s'", key_names[key],
                          text_show(values[key]).string, text_show(value).string);
        values[key] = value;
    }
    return true;
}

/* Stores the values of the keys that we use, and sets *after to all that follows the word END_HEADER. */
static bool collect_values(text_t file, text_t *values, text_t *after, problem_t *problem)
{
    for (text_t rest = without_preamble(file); rest.length > 0;) {
        text_t line = text_trim(text_take(&rest, "\r\n"));
        if (text_starts_with(line, "END_HEADER")) { /* an editor may have dropped the line's end */
            *after = text_skip(file, (size_t)(line.start - file.start) + strlen("END_HEADER"));
            return true;
        }
        if (!store_value(line, values, problem))
            return false;
    }
    return REFUSE(problem, "truncated or damaged: the NERSC header has no END_HEADER line in its first %d bytes",
                  (int)text_head(file, MAX_HEADER_BYTES).length);
}

static bool refuse_value(const text_t *values, int key, const char *expected, problem_t *problem)
{
    if (!values[key].start)
        return REFUSE(problem, "the NERSC header has no %s", key_names[key]);
    return REFUSE(problem, "the NERSC header's %s is '%s', not %s", key_names[key], text_show(values[key]).string,
                  expected);
}

static bool parse_number_format(const text_t *values, gauge_header_t *header, problem_t *problem)
{
    header->real_bytes = 4;
    header->is_byte_order_guessed = true;
    if (!values[FLOATING_POINT].start)
        return true;
    for (size_t i = 0; i < sizeof number_formats / sizeof *number_formats; i++)
        if (text_equals(values[FLOATING_POINT], number_formats[i].name)) {
            header->real_bytes = number_formats[i].real_bytes;
            header->big_endian = number_formats[i].big_endian;
            header->is_byte_order_guessed = number_formats[i].is_guess;
            return true;
        }
    return refuse_value(values, FLOATING_POINT, "IEEE32 or IEEE64, followed by BIG, LITTLE or nothing", problem);
}

static bool parse_values(const text_t *values, gauge_header_t *header, problem_t *problem)
{
    int64_t dims[NDIM];
    for (int mu = 0; mu < NDIM; mu++)
        if (!text_to_integer(values[DIMENSION_1 + mu], 10, &dims[mu]))
            return refuse_value(values, DIMENSION_1 + mu, "a number of sites", problem);

    if (text_equals(values[DATATYPE], "4D_SU3_GAUGE"))
        header->rows = 2;
    else if (!text_equals(values[DATATYPE], "4D_SU3_GAUGE_3x3"))
        return refuse_value(values, DATATYPE, "4D_SU3_GAUGE or 4D_SU3_GAUGE_3x3", problem);

    if (values[CHECKSUM].start) {
        if (!text_to_checksum(values[CHECKSUM], &header->checksum[0]))
            return refuse_value(values, CHECKSUM, "a hexadecimal number of 32 bits", problem);
        header->checksum_kind = CHECKSUM_NERSC;
    }
    if (!text_to_real(values[PLAQUETTE], &header->plaquette))
        header->plaquette = NAN; /* only a cross-check, so the file is usable without it */
    return parse_number_format(values, header, problem) && gauge_header_set_dims(header, dims, problem);
}

static bool is_white_space(text_t text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.start[i] != ' ' && text.start[i] != '\t' && text.start[i] != '\r' && text.start[i] != '\n')
            return false;
    return true;
}

/* Returns the links' bytes within `after`, which is all that follows END_HEADER. The data may itself start with a byte
 * that looks like a line end, so the last `data_bytes` are taken if only white space comes before them. Otherwise the
 * data starts on the next line, and white space after it is dropped. */
static text_t find_data(text_t after, uint64_t data_bytes)
{
    if (after.length >= data_bytes && is_white_space(text_head(after, after.length - data_bytes)))
        return text_skip(after, after.length - data_bytes);
    text_take(&after, "\n");
    return is_white_space(text_skip(after, data_bytes)) ? text_head(after, data_bytes) : after;
}

/* Chooses the byte order where the header doesn't state it. The Grid library takes a bare IEEE32 as little-endian, and
 * MILC and QDP++ as big-endian. The first link usually tells which it is. The checksum, if there is one, has the last
 * word once all links are read. */
static void guess_byte_order(gauge_header_t *header, text_t data)
{
    gauge_header_t swapped = *header;
    swapped.big_endian = !header->big_endian;
    if (!gauge_header_fits_first_link(header, data) && gauge_header_fits_first_link(&swapped, data))
        *header = swapped;
}

bool nersc_parse(text_t file, gauge_header_t *header, problem_t *problem)
{
    text_t values[KEY_COUNT] = {{0}}, after = {0};
    if (!collect_values(file, values, &after, problem) || !parse_values(values, header, problem))
        return false;
    text_t data = find_data(after, gauge_header_data_bytes(header));
    header->data_offset = (uint64_t)(data.start - file.start);
    if (!values[FLOATING_POINT].start && data.length == 2 * gauge_header_data_bytes(header))
        return REFUSE(problem, "the NERSC header has no FLOATING_POINT, which means 32-bit numbers, but the file is as "
                               "long as 64-bit ones make it; add a line FLOATING_POINT = IEEE64");
    if (header->is_byte_order_guessed)
        guess_byte_order(header, data);
    return gauge_header_check_room(header, data.length, problem);
}
