#include "link_update.h"

/* The matrix [a, b; −conj(b), conj(a)], which is in SU(2) if |a|² + |b|² = 1. */
typedef struct {
    complex_t a, b;
} su2_t;

static su2_t su2_mul(su2_t x, su2_t y)
{
    return (su2_t){complex_sub(complex_mul(x.a, y.a), complex_mul(x.b, complex_conj(y.b))),
                   complex_add(complex_mul(x.a, y.b), complex_mul(x.b, complex_conj(y.a)))};
}

/* link = g link, with g acting on rows i and j. */
static void rotate_rows(su3_t *link, int i, int j, su2_t g)
{
    for (int column = 0; column < COLORS; column++) {
        complex_t top = link->e[i][column], bottom = link->e[j][column];
        link->e[i][column] = complex_add(complex_mul(g.a, top), complex_mul(g.b, bottom));
        link->e[j][column] = complex_sub(complex_mul(complex_conj(g.a), bottom), complex_mul(complex_conj(g.b), top));
    }
}

/* Returns the SU(2) rotation `best` of rows i and j that makes Re tr(link staples) largest. It sets *strength so that
 * after any other rotation h · best, that trace is a constant plus *strength times half the trace of h. */
static su2_t best_rotation(const su3_t *link, const su3_t *staples, int i, int j, double *strength)
{
    complex_t a = complex_add(complex_conj(su3_mul_entry(link, staples, i, i)), su3_mul_entry(link, staples, j, j));
    complex_t b = complex_sub(complex_conj(su3_mul_entry(link, staples, j, i)), su3_mul_entry(link, staples, i, j));
    *strength = sqrt(complex_dot(a, a) + complex_dot(b, b));
    if (*strength < 1e-100)
        return (su2_t){{1, 0}, {0, 0}};
    return (su2_t){complex_scale(1 / *strength, a), complex_scale(1 / *strength, b)};
}

/* This uses Kennedy and Pendleton's method for alpha ≥ 1. Their method rarely accepts at small alpha, so plain
 * rejection sampling is used there. */
double draw_half_trace(double alpha, random_t *random)
{
    while (alpha < 1) {
        double a = 2 * random_uniform(random) - 1, u = random_uniform(random);
        if (portable_log(u * u / (1 - a * a)) <= 2 * alpha * (a - 1))
            return a;
    }
    for (;;) {
        complex_t point = random_in_disk(random);
        double radius2 = complex_dot(point, point), cosine2 = point.re * point.re / radius2;
        double gap = -(portable_log(random_uniform(random)) + cosine2 * portable_log(radius2)) / alpha;
        double u = random_uniform(random);
        if (u * u <= 1 - gap / 2)
            return 1 - gap;
    }
}

/* Draws an SU(2) element for the heat bath. After its half trace is drawn, the other three components get a uniformly
 * random direction, by Marsaglia's method. */
static su2_t draw_su2(double alpha, random_t *random)
{
    double half_trace = draw_half_trace(alpha, random), length = sqrt(1 - half_trace * half_trace);
    complex_t point = random_in_disk(random);
    double radius2 = complex_dot(point, point);
    return (su2_t){{half_trace, length * (1 - 2 * radius2)}, complex_scale(2 * length * sqrt(1 - radius2), point)};
}

void link_heat_bath(su3_t *link, const su3_t *staples, double beta, random_t *random)
{
    for (int i = 0; i < COLORS; i++) {
        double strength = 0;
        int j = (i + 1) % COLORS;
        su2_t best = best_rotation(link, staples, i, j, &strength);
        rotate_rows(link, i, j, su2_mul(draw_su2(beta / COLORS * strength, random), best));
    }
    su3_unitarize(link); /* or rounding errors would pile up over the sweeps */
}

void link_overrelax(su3_t *link, const su3_t *staples)
{
    for (int i = 0; i < COLORS; i++) {
        double strength = 0;
        int j = (i + 1) % COLORS;
        su2_t best = best_rotation(link, staples, i, j, &strength);
        rotate_rows(link, i, j, su2_mul(best, best));
    }
}
