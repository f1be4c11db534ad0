#include "random.h"

#include <string.h>

void philox(uint64_t key, const uint32_t *counter, uint32_t *block)
{
    uint32_t key_low = (uint32_t)key, key_high = (uint32_t)(key >> 32);
    uint32_t a = counter[0], b = counter[1], c = counter[2], d = counter[3];
    for (int round = 0; round < 10; round++) {
        uint64_t first = (uint64_t)a * 0xD2511F53U, second = (uint64_t)c * 0xCD9E8D57U;
        a = (uint32_t)(second >> 32) ^ b ^ key_low;
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ key_high;
        d = (uint32_t)first;
        key_low += 0x9E3779B9U;
        key_high += 0xBB67AE85U;
    }
    memcpy(block, (uint32_t[]){a, b, c, d}, 4 * sizeof *block);
}

random_t random_stream(uint64_t seed, uint64_t global_site, uint32_t step)
{
    return (random_t){.seed = seed, .counter = {0, step, (uint32_t)global_site, (uint32_t)(global_site >> 32)}};
}

double random_uniform(random_t *random)
{
    if (random->words_left == 0) {
        philox(random->seed, random->counter, random->block);
        random->counter[0]++;
        random->words_left = 4;
    }
    random->words_left -= 2;
    uint64_t bits = (uint64_t)random->block[random->words_left] << 32 | random->block[random->words_left + 1];
    return ((double)(bits >> 12) + 0.5) * 0x1p-52;
}

complex_t random_in_disk(random_t *random)
{
    complex_t point;
    do {
        point.re = 2 * random_uniform(random) - 1;
        point.im = 2 * random_uniform(random) - 1;
    } while (complex_dot(point, point) >= 1);
    return point;
}

/* Marsaglia's polar method. */
static complex_t random_gaussian(random_t *random)
{
    complex_t point = random_in_disk(random);
    double square = complex_dot(point, point);
    return complex_scale(sqrt(-2 * portable_log(square) / square), point);
}

su3_t random_su3(random_t *random)
{
    su3_t u;
    for (int row = 0; row < 2; row++)
        for (int column = 0; column < COLORS; column++)
            u.e[row][column] = random_gaussian(random);
    su3_unitarize(&u);
    return u;
}

/* With x = m 2^e and m near 1, log x = e log 2 + 2 atanh((m - 1) / (m + 1)), and that series converges fast. */
double portable_log(double x)
{
    int exponent = 0;
    double mantissa = frexp(x, &exponent);
    if (mantissa < M_SQRT1_2) {
        mantissa *= 2;
        exponent--;
    }
    double s = (mantissa - 1) / (mantissa + 1), series = 0;
    for (int odd = 21; odd >= 1; odd -= 2)
        series = series * (s * s) + 1.0 / odd;
    return exponent * M_LN2 + 2 * s * series;
}
