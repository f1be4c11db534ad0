/* Delivers lists of wanted sites to the ranks that own those sites. An owner doesn't know beforehand which ranks will
 * ask. */
#ifndef LC_SITE_LISTS_H
#define LC_SITE_LISTS_H

#include "core/communicator.h"

/* The sites of `owner` that `asker` wants. */
typedef struct {
    int asker, owner;
    int count;
    int64_t *sites;
} lc_site_list_t;

typedef struct {
    lc_site_list_t *lists;
    int count, capacity;
    int64_t *sites; /* the sites of all the lists, one list after another */
} lc_site_lists_t;

/* Appends `list`, without copying its sites. Returns false if out of memory. */
bool lc_site_lists_add(lc_site_lists_t *lists, lc_site_list_t list);

/* Collective. Sends each list in `asking` to its owner, and fills `asked` with the lists in which other ranks ask for
 * this rank's sites. `asking` has at most one list for each owner. A rank's memory grows with these lists, and not with
 * the number of ranks. `status` is this rank's outcome so far, and a failure on any rank is returned on all. */
int lc_site_lists_exchange(comm_t *comm, const char *call, int status, const lc_site_lists_t *asking,
                           lc_site_lists_t *asked);

void lc_site_lists_free(lc_site_lists_t *lists);

#endif
