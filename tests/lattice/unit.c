/* The parts of the lattice command that need no communication. */
#include "gauge_header.h"
#include "link_update.h"
#include "statistics.h"

#include <criterion/criterion.h>
#include <string.h>

enum { SITE_BYTES = 192 };

#define DIMS "DIMENSION_1 = 1\nDIMENSION_2 = 1\nDIMENSION_3 = 1\n"
#define KEYS DIMS "DIMENSION_4 = 1\nDATATYPE = 4D_SU3_GAUGE\n"

/* The header, one site whose first byte is a line feed, and a tail. */
static bool parse(const char *text, const char *tail, gauge_header_t *header, problem_t *problem)
{
    char file[1024] = {0};
    size_t length = (size_t)sprintf(file, "%s\n", text) - 1 + SITE_BYTES;
    length += (size_t)sprintf(file + length, "%s", tail);
    return gauge_header_parse((text_t){file, length}, NULL, header, problem);
}

Test(header, untidy_nersc_headers_find_their_data)
{
    const char *texts[] = {"BEGIN_HEADER\n" KEYS "END_HEADER\n",
                           "\xef\xbb\xbf\n begin_header\r\n" KEYS "\r\nnote\r\ndimension_4=1\r\nEnd_Header \r\n",
                           "BEGIN_HEADER\r" KEYS "FLOATING_POINT\t=\tieee32big\rEND_HEADER\r",
                           "BEGIN_HEADER\n" KEYS "END_HEADER\n\n\n"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        gauge_header_t header;
        problem_t problem = {{0}};
        cr_assert(parse(texts[i], "", &header, &problem), "%zu: %s", i, problem.text);
        cr_assert_eq(header.data_offset, strlen(texts[i]));
        cr_assert(header.big_endian && header.real_bytes == 4 && header.rows == 2);
    }
}

Test(header, bad_nersc_headers_name_the_cause)
{
    const char *cases[][3] = {
        {"BEGIN_HEADER\n" KEYS, "", "no END_HEADER"},
        {"BEGIN_HEADER\n" DIMS "END_HEADER\n", "", "no DIMENSION_4"},
        {"BEGIN_HEADER\n" DIMS "DIMENSION_4 = 4x\nEND_HEADER\n", "", "DIMENSION_4 is '4x'"},
        {"BEGIN_HEADER\n" KEYS "DIMENSION_4 = 2\nEND_HEADER\n", "", "DIMENSION_4 twice"},
        {"BEGIN_HEADER\n" KEYS "FLOATING_POINT = VAX\nEND_HEADER\n", "", "FLOATING_POINT is 'VAX'"},
        {"BEGIN_HEADER\n" KEYS "CHECKSUM = 123456789\nEND_HEADER\n", "", "CHECKSUM is '123456789'"},
        {"BEGIN_HEADER\n" KEYS "END_HEADER\n", "more", "takes 192 bytes of links, but the file has 196"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        gauge_header_t header;
        problem_t problem = {{0}};
        cr_assert_not(parse(cases[i][0], cases[i][1], &header, &problem));
        cr_assert(strstr(problem.text, cases[i][2]), "%s", problem.text);
    }
}

Test(header, a_volume_that_wraps_to_zero_is_refused)
{
    problem_t problem = {{0}};
    cr_assert_not(gauge_header_set_dims(&(gauge_header_t){0}, (int64_t[]){65536, 65536, 65536, 65536}, &problem));
}

Test(random, philox_gives_its_published_block)
{
    uint32_t block[4], published[4] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
    philox(0, (uint32_t[4]){0}, block);
    cr_assert_arr_eq(block, published, sizeof block);
}

Test(random, the_logarithm_agrees_with_the_c_library)
{
    random_t random = random_stream(1, 0, 0);
    for (int i = 0; i < 10000; i++) {
        double x = ldexp(random_uniform(&random), i % 128 - 120);
        cr_assert_leq(fabs(portable_log(x) - log(x)), 1e-15 * fabs(log(x)), "at %a", x);
    }
}

Test(update, the_heat_bath_draws_the_right_mean)
{
    enum { DRAWS = 40000, STEPS = 4000 };
    const double alphas[] = {0, 0.5, 0.99, 1, 4, 16};
    random_t random = random_stream(2, 0, 0);
    for (size_t i = 0; i < sizeof alphas / sizeof *alphas; i++) {
        double moments[3] = {0}, sum = 0;
        for (int step = 0; step < STEPS; step++) {
            double a = (2.0 * step + 1) / STEPS - 1;
            for (int power = 0; power < 3; power++)
                moments[power] += pow(a, power) * sqrt(1 - a * a) * exp(alphas[i] * a);
        }
        for (int draw = 0; draw < DRAWS; draw++)
            sum += draw_half_trace(alphas[i], &random);
        double mean = moments[1] / moments[0], error = sqrt((moments[2] / moments[0] - mean * mean) / DRAWS);
        cr_assert_lt(fabs(sum / DRAWS - mean), 4 * error, "alpha %g: %g, not %g", alphas[i], sum / DRAWS, mean);
    }
}

Test(update, overrelaxation_moves_the_link_and_keeps_the_action)
{
    random_t random = random_stream(3, 0, 0);
    su3_t before = random_su3(&random), staples = random_su3(&random), other = random_su3(&random);
    su3_accumulate(&staples, &other);
    su3_t after = before, adjoint = su3_adjoint(&staples);
    link_overrelax(&after, &staples);
    cr_assert_float_eq(su3_dot(&after, &adjoint), su3_dot(&before, &adjoint), 1e-13);
    cr_assert_float_eq(su3_dot(&after, &after), 3, 1e-13);
    cr_assert_lt(su3_dot(&after, &before), 2.9);
}

Test(statistics, the_error_allows_for_autocorrelation)
{
    enum { COUNT = 100000 };
    static double samples[COUNT];
    const double memory = 0.8;
    random_t random = random_stream(4, 0, 0);
    for (int i = 1; i < COUNT; i++)
        samples[i] = memory * samples[i - 1] + random_uniform(&random) - 0.5;
    double true_error = sqrt(1.0 / 12 / COUNT) / (1 - memory); /* three times the naive one */
    cr_assert_float_eq(estimate_mean(samples, COUNT).error / true_error, 1, 0.1);
    cr_assert(isinf(estimate_mean(samples, 1).error));
}
