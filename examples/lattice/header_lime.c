/* ILDG and SciDAC: a chain of LIME records, some of which describe the links in XML. */
#include "gauge_header.h"

#include <inttypes.h>
#include <string.h>

enum { LIME_MAGIC = 0x456789ab, LENGTH_AT = 8, TYPE_AT = 16, RECORD_HEADER_BYTES = 144, MAX_XML_BYTES = 1 << 20 };

enum { ILDG_FORMAT, ILDG_DATA, SCIDAC_FILE, SCIDAC_RECORD, SCIDAC_DATA, SCIDAC_CHECKSUM, TYPE_COUNT };

static const char *const type_names[TYPE_COUNT] = {
    "ildg-format",        "ildg-binary-data", "scidac-private-file-xml", "scidac-private-record-xml",
    "scidac-binary-data", "scidac-checksum"};

bool lime_recognizes(text_t file)
{
    return file.length >= 4 && load_unsigned(file.start, 4, true) == LIME_MAGIC;
}

/* Finds the first payload of each known type, and checks the chain to its end. */
static bool collect_records(text_t file, text_t *records, problem_t *problem)
{
    for (text_t rest = file; rest.length > 0;) {
        size_t offset = file.length - rest.length;
        if (memcmp(rest.start, file.start, text_head(rest, 4).length) != 0) /* the file starts with the magic */
            return REFUSE(problem, "damaged: no LIME record starts at byte %zu, where the one before it ends", offset);
        if (rest.length < RECORD_HEADER_BYTES)
            return REFUSE(problem, "truncated: the file ends in the header of the LIME record at byte %zu", offset);
        const char *name = rest.start + TYPE_AT;
        text_t type = text_trim((text_t){name, strnlen(name, RECORD_HEADER_BYTES - TYPE_AT)});
        uint64_t length = load_unsigned(rest.start + LENGTH_AT, 8, true);
        rest = text_skip(rest, RECORD_HEADER_BYTES);
        if (length > rest.length)
            return REFUSE(problem, "truncated: the LIME record '%s' takes %" PRIu64 " bytes, but only %zu are left",
                          text_show(type).string, length, rest.length);
        for (int i = 0; i < TYPE_COUNT; i++)
            if (!records[i].start && text_equals(type, type_names[i]))
                records[i] = text_head(rest, length);
        rest = text_skip(rest, (length + 7) / 8 * 8);
    }
    return true;
}

/* The text after the first <name>, with any prefix or attributes. Real files hold XML that a true parser rejects. */
static text_t xml_value(text_t xml, const char *name)
{
    text_t rest = text_head(xml, MAX_XML_BYTES);
    text_take(&rest, "<");
    while (rest.length > 0) {
        text_t element = text_take(&rest, "<");
        if (text_starts_with(element, "!--")) {
            const char *end = memmem(element.start, (size_t)(rest.start - element.start) + rest.length, "-->", 3);
            if (end && end > rest.start) {
                rest = text_skip(rest, (size_t)(end - rest.start));
                text_take(&rest, "<");
            }
            continue;
        }
        text_t tag = text_trim(text_take(&element, ">"));
        text_t local_name = text_take(&tag, " \t\r\n");
        text_t prefix = text_take(&local_name, ":");
        if (!text_starts_with(prefix, "/") && text_equals(local_name.length ? local_name : prefix, name))
            return text_trim(element);
    }
    return (text_t){0};
}

static bool refuse_element(const text_t *records, int type, const char *name, const char *expected, problem_t *problem)
{
    text_t value = xml_value(records[type], name);
    if (!records[type].start)
        return REFUSE(problem, "the file has no %s record to describe its links", type_names[type]);
    if (!value.start)
        return REFUSE(problem, "the %s record has no <%s>", type_names[type], name);
    return REFUSE(problem, "<%s> in the %s record is '%s', not %s", name, type_names[type], text_show(value).string,
                  expected);
}

/* An element that may be left out, but has only one value in a gauge field. */
static bool expect_element(const text_t *records, int type, const char *name, const char *expected, problem_t *problem)
{
    text_t value = xml_value(records[type], name);
    return !value.start || text_equals(value, expected) || refuse_element(records, type, name, expected, problem);
}

static bool parse_precision(const text_t *records, int type, gauge_header_t *header, problem_t *problem)
{
    text_t precision = xml_value(records[type], "precision");
    if (text_equals(precision, "32") || text_equals(precision, "F"))
        header->real_bytes = 4;
    else if (text_equals(precision, "64") || text_equals(precision, "D"))
        header->real_bytes = 8;
    else
        return refuse_element(records, type, "precision", type == ILDG_FORMAT ? "32 or 64" : "F or D", problem);
    return true;
}

static bool parse_ildg(const text_t *records, gauge_header_t *header, problem_t *problem)
{
    static const char *const extent_names[NDIM] = {"lx", "ly", "lz", "lt"};
    int64_t dims[NDIM];
    for (int mu = 0; mu < NDIM; mu++)
        if (!text_to_integer(xml_value(records[ILDG_FORMAT], extent_names[mu]), 10, &dims[mu]))
            return refuse_element(records, ILDG_FORMAT, extent_names[mu], "a number of sites", problem);
    if (text_equals(xml_value(records[ILDG_FORMAT], "rows"), "2"))
        header->rows = 2;
    return expect_element(records, ILDG_FORMAT, "field", "su3gauge", problem) &&
           parse_precision(records, ILDG_FORMAT, header, problem) && gauge_header_set_dims(header, dims, problem);
}

static bool parse_four_integers(text_t list, int64_t *values)
{
    for (int mu = 0; mu < NDIM; mu++) {
        if (!text_to_integer(text_take(&list, " \t\r\n"), 10, &values[mu]))
            return false;
        list = text_trim(list);
    }
    return list.length == 0;
}

static bool parse_scidac(const text_t *records, gauge_header_t *header, problem_t *problem)
{
    int64_t dims[NDIM];
    if (!parse_four_integers(xml_value(records[SCIDAC_FILE], "dims"), dims))
        return refuse_element(records, SCIDAC_FILE, "dims", "four extents", problem);
    if (!expect_element(records, SCIDAC_FILE, "volfmt", "0", problem))
        return false; /* one part of a lattice that is spread over several files */
    return expect_element(records, SCIDAC_RECORD, "colors", "3", problem) &&
           parse_precision(records, SCIDAC_RECORD, header, problem) && gauge_header_set_dims(header, dims, problem);
}

static bool parse_checksum(const text_t *records, gauge_header_t *header, problem_t *problem)
{
    static const char *const sum_names[2] = {"suma", "sumb"};
    if (!records[SCIDAC_CHECKSUM].start)
        return true;
    for (int i = 0; i < 2; i++)
        if (!text_to_checksum(xml_value(records[SCIDAC_CHECKSUM], sum_names[i]), &header->checksum[i]))
            return refuse_element(records, SCIDAC_CHECKSUM, sum_names[i], "a hexadecimal number of 32 bits", problem);
    header->checksum_kind = CHECKSUM_SCIDAC;
    return true;
}

bool lime_parse(text_t file, gauge_header_t *header, problem_t *problem)
{
    text_t records[TYPE_COUNT] = {{0}};
    if (!collect_records(file, records, problem))
        return false;
    text_t data = records[ILDG_DATA].start ? records[ILDG_DATA] : records[SCIDAC_DATA];
    if (!data.start)
        return REFUSE(problem, "truncated, or not a gauge field: the LIME file has no %s or %s record",
                      type_names[ILDG_DATA], type_names[SCIDAC_DATA]);
    header->data_offset = (uint64_t)(data.start - file.start);
    bool ildg = records[ILDG_FORMAT].start || (records[ILDG_DATA].start && !records[SCIDAC_FILE].start);
    return (ildg ? parse_ildg : parse_scidac)(records, header, problem) &&
           gauge_header_check_room(header, data.length, problem) && parse_checksum(records, header, problem);
}
