/* The formats' checksums. Each is a sum or an XOR over sites, so ranks can do their own sites in any order. */
#ifndef LATTICE_CHECKSUM_H
#define LATTICE_CHECKSUM_H

#include "gauge_header.h"

#include <comm.h>

/* Adds one site, as the file stores it, to two sums that start at 0. */
void checksum_add_site(const gauge_header_t *header, uint64_t global_site, const unsigned char *bytes, uint32_t *sums);

/* Collective. */
int checksum_combine(comm_t *comm, const gauge_header_t *header, uint32_t *sums);

#endif
