/* The Wilson operator at one site, for C and for CUDA:
 *
 *   M ψ(x) = ψ(x) − κ Σ_μ [(1 − γ_μ) U_μ(x) ψ(x+μ) + (1 + γ_μ) U_μ†(x−μ) ψ(x−μ)]
 *
 * In the chiral basis γ_μ = [0, e_μ; e_μ†, 0], with e = (iσ1, iσ2, iσ3, 1). The lower spins of (1 ± γ_μ) ψ follow from
 * the upper ones, so only this half spinor meets a link or crosses to another rank.
 *
 * A neighbour's term is computed by the same function whether this rank or the sender does it, and the eight terms are
 * always added in one order. That is why the result does not depend on where the ranks' boundaries lie. */
#ifndef LATTICE_WILSON_SITE_H
#define LATTICE_WILSON_SITE_H

#include "vec4.h"

#include <stdbool.h>
#include <stdint.h>

enum { BEHIND, AHEAD, SIDES };

/* For each colour, the real and imaginary parts of two spins. */
typedef struct {
    vec4_t color[COLORS];
} half_spinor_t;

typedef struct {
    half_spinor_t upper, lower;
} spinor_t;

/* A site's neighbours. A value n ≥ 0 is a local site, and n < 0 is position ~n in the ghost on that side. */
typedef struct {
    int32_t site[NDIM][SIDES];
} neighbors_t;

typedef struct {
    int32_t *sites;
    int32_t count;
} site_list_t;

/* All that one application of the operator reads. */
typedef struct {
    const site_links_t *links;
    const neighbors_t *neighbors;
    const spinor_t *in;
    const half_spinor_t *ghost[NDIM][SIDES];
    /* With ghosts in place, these replace `ghost`: the spinor at position p is whole_ghost[places[p]]. */
    const spinor_t *whole_ghost[NDIM][SIDES];
    const int32_t *places[NDIM][SIDES];
    const su3_t *links_behind[NDIM];
    double kappa;
} stencil_t;

SITE_FUNCTION vec4_t vec4_add_signed(vec4_t a, int sign, vec4_t b)
{
    return sign > 0 ? vec4_add(a, b) : vec4_sub(a, b);
}

SITE_FUNCTION vec4_t times_i(vec4_t q)
{
    return vec4_mul(vec4_of(q.v[1], q.v[0], q.v[3], q.v[2]), vec4_of(-1, 1, -1, 1));
}

SITE_FUNCTION vec4_t times_e(int mu, vec4_t q)
{
    switch (mu) {
    case 0:
        return vec4_mul(vec4_of(q.v[3], q.v[2], q.v[1], q.v[0]), vec4_of(-1, 1, -1, 1));
    case 1:
        return vec4_mul(vec4_of(q.v[2], q.v[3], q.v[0], q.v[1]), vec4_of(1, 1, -1, -1));
    case 2:
        return vec4_mul(vec4_of(q.v[1], q.v[0], q.v[3], q.v[2]), vec4_of(-1, 1, 1, -1));
    default:
        return q;
    }
}

/* The upper half of (1 + sign γ_μ) ψ. */
SITE_FUNCTION half_spinor_t project(int mu, int sign, const spinor_t *psi)
{
    half_spinor_t half;
    for (int c = 0; c < COLORS; c++)
        half.color[c] = vec4_add_signed(psi->upper.color[c], sign, times_e(mu, psi->lower.color[c]));
    return half;
}

/* Rebuilds the whole spinor (1 + sign γ_μ) ψ from its upper half, and adds it to `sum`. e_μ† is −e_μ in space and e_μ
 * in time. */
SITE_FUNCTION void add_reconstructed(spinor_t *sum, int mu, int sign, const half_spinor_t *half)
{
    int lower_sign = mu == TIME ? sign : -sign;
    for (int c = 0; c < COLORS; c++) {
        sum->upper.color[c] = vec4_add(sum->upper.color[c], half->color[c]);
        sum->lower.color[c] = vec4_add_signed(sum->lower.color[c], lower_sign, times_e(mu, half->color[c]));
    }
}

/* Returns the half spinor multiplied by the link u, or by u† if `adjoint` is set. */
SITE_FUNCTION half_spinor_t transport(const su3_t *u, bool adjoint, const half_spinor_t *half)
{
    const vec4_t *h = half->color;
    half_spinor_t result;
    for (int row = 0; row < COLORS; row++) {
        complex_t a = adjoint ? u->e[0][row] : u->e[row][0];
        complex_t b = adjoint ? u->e[1][row] : u->e[row][1];
        complex_t c = adjoint ? u->e[2][row] : u->e[row][2];
        vec4_t re = vec4_add(vec4_add(vec4_scale(a.re, h[0]), vec4_scale(b.re, h[1])), vec4_scale(c.re, h[2]));
        vec4_t im = vec4_add(vec4_add(vec4_scale(a.im, h[0]), vec4_scale(b.im, h[1])), vec4_scale(c.im, h[2]));
        result.color[row] = vec4_add_signed(re, adjoint ? -1 : 1, times_i(im));
    }
    return result;
}

SITE_FUNCTION half_spinor_t hand_on(int sign, int mu, int toward, const spinor_t *psi, const su3_t *link)
{
    half_spinor_t half = project(mu, toward == AHEAD ? sign : -sign, psi);
    return toward == AHEAD ? transport(link, true, &half) : half;
}

/* Returns the half spinor that `site` contributes to its neighbour on side `toward`. The link between them is applied
 * by the site that owns it, so with half spinors no rank needs another's links. `sign` is 1 for M and −1 for M†. */
SITE_FUNCTION half_spinor_t wilson_offer(const stencil_t *stencil, int sign, int mu, int toward, int32_t site)
{
    return hand_on(sign, mu, toward, &stencil->in[site], &stencil->links[site].link[mu]);
}

SITE_FUNCTION half_spinor_t wilson_take(const stencil_t *stencil, bool whole, int sign, int mu, int from, int32_t site)
{
    int32_t neighbor = stencil->neighbors[site].site[mu][from];
    int toward = from == AHEAD ? BEHIND : AHEAD;
    if (neighbor >= 0)
        return wilson_offer(stencil, sign, mu, toward, neighbor);
    if (!whole)
        return stencil->ghost[mu][from][~neighbor];
    return hand_on(sign, mu, toward, &stencil->whole_ghost[mu][from][stencil->places[mu][from][~neighbor]],
                   &stencil->links_behind[mu][~neighbor]);
}

SITE_FUNCTION void wilson_add_hops(spinor_t *sum, const stencil_t *stencil, bool whole, int sign, int mu, int32_t site)
{
    half_spinor_t half = wilson_take(stencil, whole, sign, mu, AHEAD, site);
    half = transport(&stencil->links[site].link[mu], false, &half);
    add_reconstructed(sum, mu, -sign, &half);
    half = wilson_take(stencil, whole, sign, mu, BEHIND, site);
    add_reconstructed(sum, mu, sign, &half);
}

/* out = x + a y, where out may be x or y. */
SITE_FUNCTION void spinor_add_scaled(spinor_t *out, const spinor_t *x, double a, const spinor_t *y)
{
    for (int c = 0; c < COLORS; c++) {
        out->upper.color[c] = vec4_add(x->upper.color[c], vec4_scale(a, y->upper.color[c]));
        out->lower.color[c] = vec4_add(x->lower.color[c], vec4_scale(a, y->lower.color[c]));
    }
}

SITE_FUNCTION double spinor_norm2(const spinor_t *psi)
{
    vec4_t sum = vec4_of(0, 0, 0, 0);
    for (int c = 0; c < COLORS; c++) {
        vec4_t upper = psi->upper.color[c], lower = psi->lower.color[c];
        sum = vec4_add(sum, vec4_add(vec4_mul(upper, upper), vec4_mul(lower, lower)));
    }
    return (sum.v[0] + sum.v[2]) + (sum.v[1] + sum.v[3]);
}

/* Applies the operator at one site, and stores the result in out[site]. `whole` is true if the ghosts are whole spinors
 * in place, and false if they are half spinors. */
SITE_FUNCTION void wilson_site(const stencil_t *stencil, bool whole, int sign, int32_t site, spinor_t *out)
{
    spinor_t hops;
    for (int c = 0; c < COLORS; c++)
        hops.upper.color[c] = hops.lower.color[c] = vec4_of(0, 0, 0, 0);
    /* Written out, so that each direction's shuffles are known when compiling. */
    wilson_add_hops(&hops, stencil, whole, sign, 0, site);
    wilson_add_hops(&hops, stencil, whole, sign, 1, site);
    wilson_add_hops(&hops, stencil, whole, sign, 2, site);
    wilson_add_hops(&hops, stencil, whole, sign, 3, site);
    spinor_add_scaled(&out[site], &stencil->in[site], -stencil->kappa, &hops);
}

#endif
