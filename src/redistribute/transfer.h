/* The request behind a redistribution: it moves listed boxes between ranks, in one message per peer. */
#ifndef LC_TRANSFER_H
#define LC_TRANSFER_H

#include "redistribute/tiling.h"

/* Sites in this rank's memory that go to, or come from, tile.rank. */
typedef struct {
    lc_tile_t tile;
    char *data;
    ptrdiff_t strides[COMM_MAX_DIMS];
    bool on_device;
} lc_parcel_t;

typedef struct {
    lc_parcel_t *items;
    size_t count;
} lc_parcels_t;

/* Puts parcels in the order in which both ends pack them. */
void lc_parcels_sort(lc_parcels_t *parcels);

/* Collective. Keeps copies of both lists, which are sorted. */
int lc_declare_transfer(comm_t *comm, const char *call, size_t site_bytes, const lc_parcels_t *outgoing,
                        const lc_parcels_t *incoming, comm_request_t **request);

#endif
