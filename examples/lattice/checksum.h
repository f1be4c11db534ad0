/* The formats' checksums. Each is a sum or an XOR over sites, so ranks can do their own sites in any order. */
#ifndef LATTICE_CHECKSUM_H
#define LATTICE_CHECKSUM_H

#include "gauge_header.h"

#include <comm.h>

/* Adds one site's bytes, as the file stores them, to the checksum in sums[0] and sums[1]. Both must start at 0. */
void checksum_add_site(const gauge_header_t *header, uint64_t global_site, const unsigned char *bytes, uint32_t *sums);

/* Collective. Combines the ranks' `sums` into the checksum of the whole lattice, on every rank. */
int checksum_combine(comm_t *comm, const gauge_header_t *header, uint32_t *sums);

#endif
