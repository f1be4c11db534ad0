/* Makes the tests' inputs and expected values, with its own writers and checksums rather than the command's.
 *
 *   lattice_fixture FORMAT X Y Z T         a gauge file: a random gauge transform of unit links
 *   lattice_fixture KAPPA TWIST X Y Z T    that field's results, from momentum space; TWIST is 1 for antiperiodic time
 */
#include "random.h"

#include <complex.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { MAX_SITES = 1024, MAX_SITE_BYTES = 576 };

typedef struct {
    const char *name;
    int real_bytes, rows;
    bool big_endian;
} format_t;

static const format_t formats[] = {
    {"milc-big", 4, 3, true},         {"milc-little", 4, 3, false},   {"nersc-32-big", 4, 2, true},
    {"nersc-64-little", 8, 2, false}, {"nersc-3x3", 8, 3, true},      {"ildg-32", 4, 3, true},
    {"ildg-64", 8, 3, true},          {"ildg-bare", 8, 3, true},      {"scidac-32", 4, 3, true},
    {"scidac-64", 8, 3, true},        {"lime-data-32", 4, 3, true},   {"lime-data-64", 8, 3, true},
    {"qio-gauge-third", 4, 3, true},  {"qio-ildg-third", 8, 3, true}, {"qio-no-gauge", 8, 3, true}};

static int dims[NDIM], volume = 1;
static unsigned char data[MAX_SITES * MAX_SITE_BYTES];
static size_t data_bytes;

static int coordinate(int site, int mu)
{
    for (int nu = 0; nu < mu; nu++)
        site /= dims[nu];
    return site % dims[mu];
}

static su3_t transform_at(int site, int shifted_along)
{
    int index = 0;
    for (int mu = NDIM - 1; mu >= 0; mu--)
        index = index * dims[mu] + (coordinate(site, mu) + (mu == shifted_along)) % dims[mu];
    random_t random = random_stream(5, index, 0);
    return random_su3(&random);
}

static void store(unsigned char *to, uint64_t value, int bytes, bool big_endian)
{
    for (int i = 0; i < bytes; i++)
        to[big_endian ? bytes - 1 - i : i] = (unsigned char)(value >> 8 * i);
}

static void append_real(const format_t *format, double value)
{
    float narrow = (float)value;
    uint32_t narrow_bits = 0;
    uint64_t bits = 0;
    memcpy(&narrow_bits, &narrow, sizeof narrow);
    memcpy(&bits, &value, sizeof value);
    store(data + data_bytes, format->real_bytes == 4 ? narrow_bits : bits, format->real_bytes, format->big_endian);
    data_bytes += format->real_bytes;
}

static void make_links(const format_t *format)
{
    for (int site = 0; site < volume; site++)
        for (int mu = 0; mu < NDIM; mu++) {
            su3_t here = transform_at(site, -1), ahead = transform_at(site, mu);
            su3_t inverse = su3_adjoint(&ahead), link = su3_mul(&here, &inverse);
            for (int i = 0; i < format->rows * COLORS; i++) {
                append_real(format, link.e[i / COLORS][i % COLORS].re);
                append_real(format, link.e[i / COLORS][i % COLORS].im);
            }
        }
}

static uint32_t data_word(const format_t *format, size_t index)
{
    uint32_t word = 0;
    for (int i = 0; i < 4; i++)
        word |= (uint32_t)data[4 * index + i] << 8 * (format->big_endian ? 3 - i : i);
    return word;
}

static uint32_t rotated(uint32_t word, size_t bits)
{
    return (uint32_t)(((uint64_t)word << 32 | word) >> (32 - bits));
}

static void write_milc(const format_t *format)
{
    uint32_t words[24] = {20103, dims[0], dims[1], dims[2], dims[3]};
    for (size_t i = 0; i < data_bytes / 4; i++) {
        words[22] ^= rotated(data_word(format, i), i % 29);
        words[23] ^= rotated(data_word(format, i), i % 31);
    }
    unsigned char header[sizeof words];
    for (size_t i = 0; i < 24; i++)
        store(header + 4 * i, words[i], 4, format->big_endian);
    fwrite(header, 1, sizeof header, stdout);
    fwrite(data, 1, data_bytes, stdout);
}

static void write_nersc(const format_t *format)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < data_bytes / 4; i++)
        sum += data_word(format, i);
    printf("BEGIN_HEADER\nDATATYPE = 4D_SU3_GAUGE%s\n", format->rows == 3 ? "_3x3" : "");
    for (int mu = 0; mu < NDIM; mu++)
        printf("DIMENSION_%d = %d\n", mu + 1, dims[mu]);
    printf("PLAQUETTE = 1.0\nCHECKSUM = %x\nFLOATING_POINT = IEEE%d%s\nEND_HEADER\n", sum, 8 * format->real_bytes,
           format->big_endian ? "BIG" : "LITTLE");
    fwrite(data, 1, data_bytes, stdout);
}

static void write_record(const char *type, const void *payload, size_t bytes)
{
    unsigned char header[144] = {0x45, 0x67, 0x89, 0xab, 0, 1};
    store(header + 8, bytes, 8, true);
    snprintf((char *)header + 16, 128, "%s", type);
    fwrite(header, 1, sizeof header, stdout);
    fwrite(payload, 1, bytes, stdout);
    fwrite((char[8]){0}, 1, -bytes % 8, stdout);
}

static void write_xml(const char *type, const char *xml)
{
    write_record(type, xml, strlen(xml) + 1);
}

static void describe_qio_field(const format_t *format, int record_type, const char *datatype, int reals, int count)
{
    char xml[256], precision = format->real_bytes == 4 ? 'F' : 'D';
    snprintf(xml, sizeof xml,
             "<recordtype>%d</recordtype><datatype>QDP_%c3_%s</datatype><precision>%c</precision><colors>3</colors>"
             "<typesize>%d</typesize><datacount>%d</datacount>",
             record_type, precision, datatype, precision, reals * format->real_bytes, count);
    write_xml("scidac-private-record-xml", xml);
}

/* Zeros, with a checksum that fits no field here. */
static void write_other_field(const format_t *format, int record_type, const char *datatype, int reals, int count)
{
    static const unsigned char zeros[sizeof data];
    describe_qio_field(format, record_type, datatype, reals, count);
    write_record("scidac-binary-data", zeros, (size_t)reals * format->real_bytes * count * (record_type ? 1 : volume));
    write_xml("scidac-checksum", "<suma>1</suma><sumb>2</sumb>");
}

static void write_lime(const format_t *format)
{
    char xml[256];
    if (strstr(format->name, "lime-data")) {
        write_record("ildg-binary-data", data, data_bytes);
        return;
    }
    bool has_other_fields = strstr(format->name, "qio");
    if (has_other_fields || !strstr(format->name, "ildg")) {
        snprintf(xml, sizeof xml, "<dims>%d %d  %d %d </dims><volfmt>0</volfmt>", dims[0], dims[1], dims[2], dims[3]);
        write_record("scidac-private-file-xml", xml, strlen(xml));
    }
    if (has_other_fields) {
        write_other_field(format, 0, "DiracFermion", 24, 3); /* as long as a gauge field */
        write_other_field(format, 1, "ColorMatrix", 18, 4);  /* global data: four matrices in all */
        if (strstr(format->name, "no-gauge"))
            return;
        describe_qio_field(format, 0, "ColorMatrix", 18, 4);
    }
    if (strstr(format->name, "ildg")) {
        snprintf(xml, sizeof xml,
                 "<?xml version=\"1.0\"?><!-- <lx>9</lx> -->\r\n<ildgFormat a=b><field> su3gauge </field>"
                 "<precision>%d</precision><lx>%d</lx><LY>%d</LY><i:lz >\n%d\n</i:lz><lt>%d</lt>",
                 8 * format->real_bytes, dims[0], dims[1], dims[2], dims[3]);
        write_record("ildg-format", xml, strlen(xml) + 1);
        write_record("ildg-binary-data", data, data_bytes);
    } else {
        snprintf(xml, sizeof xml, "<precision>%c</precision><colors>3</colors>", format->real_bytes == 4 ? 'F' : 'D');
        if (!has_other_fields)
            write_record("scidac-private-record-xml", xml, strlen(xml));
        write_record("scidac-binary-data", data, data_bytes);
    }
    uint32_t a = 0, b = 0;
    for (size_t site = 0, site_bytes = data_bytes / volume; site < (size_t)volume; site++) {
        uint32_t crc = (uint32_t)crc32(0, data + site * site_bytes, (uInt)site_bytes);
        a ^= rotated(crc, site % 29);
        b ^= rotated(crc, site % 31);
    }
    snprintf(xml, sizeof xml, "<scidacChecksum><suma>%x</suma><sumb>%X</sumb></scidacChecksum>", a, b);
    if (!strstr(format->name, "bare"))
        write_record("scidac-checksum", xml, strlen(xml));
    if (has_other_fields)
        write_other_field(format, 0, "ColorMatrix", 18, 4);
}

/* The free propagator is (m − i s·γ) / (m² + s²), with m = 1 − 2κ Σ cos p and s = 2κ sin p. Its five spin structures
 * are orthogonal, each of squared norm 12. */
static double free_norm2_at(int site, double kappa, int twist)
{
    double complex parts[NDIM + 1] = {0};
    for (int mode = 0; mode < volume; mode++) {
        double term[NDIM + 1] = {[NDIM] = 1}, angle = 0, denominator = 0;
        for (int mu = 0; mu < NDIM; mu++) {
            double p = M_PI * (2 * coordinate(mode, mu) + (mu == TIME ? twist : 0)) / dims[mu];
            term[mu] = 2 * kappa * sin(p);
            term[NDIM] -= 2 * kappa * cos(p);
            angle += p * coordinate(site, mu);
        }
        for (int i = 0; i <= NDIM; i++)
            denominator += term[i] * term[i];
        for (int i = 0; i <= NDIM; i++)
            parts[i] += cexp(I * angle) * term[i] / denominator / volume;
    }
    double norm2 = 0;
    for (int i = 0; i <= NDIM; i++)
        norm2 += 12 * creal(parts[i] * conj(parts[i]));
    return norm2;
}

static void print_free_results(double kappa, int twist)
{
    puts("plaquette 1");
    for (int t = 0, slice = volume / dims[TIME]; t < dims[TIME]; t++) {
        double sum = 0;
        for (int site = t * slice; site < (t + 1) * slice; site++)
            sum += free_norm2_at(site, kappa, twist);
        printf("pion %d %.16e\n", t, sum);
    }
}

int main(int argc, char **argv)
{
    if (argc != 6 && argc != 7)
        return 2;
    for (int mu = 0; mu < NDIM; mu++) {
        dims[mu] = (int)strtol(argv[argc - NDIM + mu], NULL, 10);
        volume *= dims[mu];
    }
    if (volume < 1 || volume > MAX_SITES)
        return 2;
    if (argc == 7) {
        print_free_results(strtod(argv[1], NULL), (int)strtol(argv[2], NULL, 10));
        return 0;
    }
    for (const format_t *format = formats; format < formats + sizeof formats / sizeof *formats; format++)
        if (strcmp(argv[1], format->name) == 0) {
            make_links(format);
            (strstr(argv[1], "milc") ? write_milc : strstr(argv[1], "nersc") ? write_nersc : write_lime)(format);
            return 0;
        }
    return 2;
}
