/* Any bytes either get a printable message, or describe links that lie inside them. */
#include "gauge_header.h"

#include <ctype.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static void require(bool condition)
{
    if (!condition)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    gauge_header_t header;
    problem_t problem = {{0}};
    const int one_site[NDIM] = {1, 1, 1, 1};
    const int *given_dims = length & 8 ? one_site : NULL; /* so that both cases are fuzzed */
    bool parsed = gauge_header_parse((text_t){(const char *)bytes, length}, given_dims, &header, &problem);
    require(parsed != problem_found(&problem));
    for (const char *c = problem.text; *c; c++)
        require(isprint((unsigned char)*c));
    if (!parsed)
        return 0;

    require((header.real_bytes == 4 || header.real_bytes == 8) && (header.rows == 2 || header.rows == 3));
    double end = (double)gauge_header_site_bytes(&header); /* in floating point, which can't wrap around */
    for (int mu = 0; mu < NDIM; mu++) {
        require(header.dims[mu] >= 1);
        end *= header.dims[mu];
    }
    require(end + (double)header.data_offset <= (double)length);
    return 0;
}
