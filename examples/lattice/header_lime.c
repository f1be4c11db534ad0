/* ILDG and SciDAC files: a chain of LIME records.
 *
 * A file may hold several fields. For each field, QIO writes a scidac-private-record-xml record that describes it, and
 * for ILDG also an ildg-format record. The field's binary data follows, and then its checksum. The functions here take
 * `records`, the payloads that belong to one field, indexed by type. */
#include "gauge_header.h"

#include <inttypes.h>
#include <string.h>

enum { LIME_MAGIC = 0x456789ab, LENGTH_AT = 8, TYPE_AT = 16, RECORD_HEADER_BYTES = 144, MAX_XML_BYTES = 1 << 20 };

enum { ILDG_FORMAT, ILDG_DATA, SCIDAC_FILE, SCIDAC_RECORD, SCIDAC_DATA, SCIDAC_CHECKSUM, TYPE_COUNT };
enum { OTHER_TYPE = TYPE_COUNT };

static const char *const type_names[TYPE_COUNT] = {
    "ildg-format",        "ildg-binary-data", "scidac-private-file-xml", "scidac-private-record-xml",
    "scidac-binary-data", "scidac-checksum"};

bool lime_recognizes(text_t file)
{
    return file.length >= 4 && load_unsigned(file.start, 4, true) == LIME_MAGIC;
}

/* Takes the next record from *rest, which is a tail of `file`. */
static bool take_record(text_t file, text_t *rest, int *type, text_t *payload, problem_t *problem)
{
    size_t offset = file.length - rest->length;
    if (memcmp(rest->start, file.start, text_head(*rest, 4).length) != 0) /* the file starts with the magic */
        return REFUSE(problem, "damaged: no LIME record starts at byte %zu, where the one before it ends", offset);
    if (rest->length < RECORD_HEADER_BYTES)
        return REFUSE(problem, "truncated: the file ends in the header of the LIME record at byte %zu", offset);
    const char *start = rest->start + TYPE_AT;
    text_t name = text_trim((text_t){start, strnlen(start, RECORD_HEADER_BYTES - TYPE_AT)});
    uint64_t length = load_unsigned(rest->start + LENGTH_AT, 8, true);
    *rest = text_skip(*rest, RECORD_HEADER_BYTES);
    if (length > rest->length)
        return REFUSE(problem, "truncated: the LIME record '%s' takes %" PRIu64 " bytes, but only %zu are left",
                      text_show(name).string, length, rest->length);
    for (*type = 0; *type < OTHER_TYPE && !text_equals(name, type_names[*type]);)
        ++*type;
    *payload = text_head(*rest, length);
    *rest = text_skip(*rest, (length + 7) / 8 * 8);
    return true;
}

/* Returns the text of the first element <name>, which may have a namespace prefix or attributes. This is no XML parser,
 * because real files hold XML that a parser rejects. */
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

/* Whether an element that may be left out is either missing or has this value. */
static bool is_absent_or(text_t xml, const char *name, const char *expected)
{
    text_t value = xml_value(xml, name);
    return !value.start || text_equals(value, expected);
}

/* Returns whether a field's scidac-private-record-xml could describe gauge links. QIO gives a site as <datacount>
 * elements of <typesize> bytes. The length alone can't tell a gauge field, since three Dirac fermions take as many
 * bytes as four links. */
static bool describes_links(text_t xml)
{
    int64_t count = NDIM, bytes = 0;
    text_t datatype = text_head(xml_value(xml, "datatype"), 64), typesize = xml_value(xml, "typesize");
    if (!is_absent_or(xml, "recordtype", "0") || !is_absent_or(xml, "globaldata", "0") ||
        !is_absent_or(xml, "colors", "3"))
        return false; /* a recordtype or globaldata other than 0 marks data that doesn't cover the lattice */
    if (!text_to_integer(xml_value(xml, "datacount"), 10, &count) || !text_to_integer(typesize, 10, &bytes))
        return true;
    int64_t link_bytes = (int64_t)sizeof(su3_t) / (text_equals(xml_value(xml, "precision"), "F") ? 2 : 1);
    bool is_link = bytes == link_bytes || strcasestr(text_show(datatype).string, "ColorMatrix");
    return (count == NDIM && is_link) || (count == 1 && bytes == NDIM * link_bytes);
}

static bool is_gauge_field(const text_t *records)
{
    if (records[ILDG_FORMAT].start)
        return is_absent_or(records[ILDG_FORMAT], "field", "su3gauge");
    return records[SCIDAC_RECORD].start ? describes_links(records[SCIDAC_RECORD]) : records[ILDG_DATA].start != NULL;
}

/* Returns a short description of a field, for an error message. */
static shown_text_t name_field(const text_t *records)
{
    text_t name = records[ILDG_FORMAT].start ? xml_value(records[ILDG_FORMAT], "field")
                                             : xml_value(records[SCIDAC_RECORD], "datatype");
    text_t count = xml_value(records[SCIDAC_RECORD], "datacount");
    shown_text_t shown;
    snprintf(shown.string, sizeof shown.string, "%.10s%s%.48s", text_show(count).string, count.length ? " x " : "",
             name.length ? text_show(name).string : "binary data of no stated type");
    return shown;
}

static bool is_data(int type)
{
    return type == ILDG_DATA || type == SCIDAC_DATA;
}

/* Checks that the file's records are all intact, and then collects those of the first gauge field. */
static bool find_gauge_field(text_t file, text_t *records, problem_t *problem)
{
    size_t fields = 0, fields_met = 0;
    int type = 0;
    text_t payload;
    for (text_t rest = file; rest.length > 0; fields += is_data(type))
        if (!take_record(file, &rest, &type, &payload, problem))
            return false;
    if (fields == 0)
        return REFUSE(problem, "truncated, or not a gauge field: the LIME file has no %s or %s record",
                      type_names[ILDG_DATA], type_names[SCIDAC_DATA]);

    shown_text_t first = {{0}};
    for (text_t rest = file; rest.length > 0 && take_record(file, &rest, &type, &payload, problem);) {
        bool has_data = records[ILDG_DATA].start || records[SCIDAC_DATA].start;
        if (has_data && fields_met < fields && (is_data(type) || type == ILDG_FORMAT || type == SCIDAC_RECORD)) {
            if (is_gauge_field(records)) /* this record starts the next field */
                return true;
            first = fields_met == 1 ? name_field(records) : first;
            for (int i = 0; i < TYPE_COUNT; i++)
                records[i] = i == SCIDAC_FILE ? records[i] : (text_t){0};
        }
        fields_met += is_data(type);
        if (type != OTHER_TYPE && !records[type].start)
            records[type] = payload;
    }
    if (is_gauge_field(records))
        return true;
    if (fields == 1)
        return REFUSE(problem, "no SU(3) gauge field: the file holds %s", name_field(records).string);
    return REFUSE(problem, "no SU(3) gauge field: the file holds %zu other fields, the first of them %s", fields,
                  first.string);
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
    return parse_precision(records, ILDG_FORMAT, header, problem) && gauge_header_set_dims(header, dims, problem);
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
    if (!is_absent_or(records[SCIDAC_FILE], "volfmt", "0"))
        return REFUSE(problem,
                      "the file is one part of a lattice that QIO spread over several (its <volfmt> is not 0); "
                      "only single files can be read");
    return parse_precision(records, SCIDAC_RECORD, header, problem) && gauge_header_set_dims(header, dims, problem);
}

/* Gaugefields.jl has written files of one ildg-binary-data record and nothing else. The first link tells their
 * precision, and the user must give the extents. */
static bool parse_bare_data(text_t data, const int *given_dims, gauge_header_t *header, problem_t *problem)
{
    header->real_bytes = 8;
    if (!gauge_header_fits_first_link(header, data))
        header->real_bytes = 4;
    if (!gauge_header_fits_first_link(header, data))
        return REFUSE(problem,
                      "no SU(3) gauge field: the file has no %s record, and its data doesn't start with an "
                      "SU(3) matrix of 32-bit or 64-bit numbers",
                      type_names[ILDG_FORMAT]);
    size_t site_bytes = gauge_header_site_bytes(header), sites = data.length / site_bytes;
    if (data.length % site_bytes != 0)
        return REFUSE(problem, "damaged: its %zu bytes of links are no whole number of sites", data.length);
    if (!given_dims)
        return REFUSE(problem, "the file holds %zu sites but no %s record, so give its extents with --dims X,Y,Z,T",
                      sites, type_names[ILDG_FORMAT]);
    const int64_t dims[NDIM] = {given_dims[0], given_dims[1], given_dims[2], given_dims[3]};
    if (!gauge_header_set_dims(header, dims, problem))
        return false;
    return gauge_header_data_bytes(header) == data.length ||
           REFUSE(problem, "the file holds %zu sites, but --dims gives %" PRIu64, sites,
                  gauge_header_data_bytes(header) / site_bytes);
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

bool lime_parse(text_t file, const int *given_dims, gauge_header_t *header, problem_t *problem)
{
    text_t records[TYPE_COUNT] = {{0}};
    if (!find_gauge_field(file, records, problem))
        return false;
    text_t data = records[ILDG_DATA].start ? records[ILDG_DATA] : records[SCIDAC_DATA];
    header->data_offset = (uint64_t)(data.start - file.start);
    bool parsed = records[ILDG_FORMAT].start ? parse_ildg(records, header, problem)
                  : records[SCIDAC_FILE].start || !records[ILDG_DATA].start
                      ? parse_scidac(records, header, problem)
                      : parse_bare_data(data, given_dims, header, problem);
    return parsed && gauge_header_check_room(header, data.length, problem) && parse_checksum(records, header, problem);
}
