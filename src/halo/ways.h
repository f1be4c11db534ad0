/* How a plan's ghosts pass within a host: as its options pin it, or as a trial finds fastest. */
#ifndef LC_HALO_WAYS_H
#define LC_HALO_WAYS_H

#include "halo/halo.h"

/* Collective, and the last step of a creation, whose options these are. */
int lc_halo_settle_ways(comm_halo_t *halo, const comm_halo_options_t *options, const char *call);

static inline comm_way_t lc_halo_way_of(const comm_halo_t *halo, unsigned region)
{
    return halo->ways[__builtin_ctz(region) / 2];
}

#endif
