/* Finding out which ranks share a host, and setting up their shared memory. */
#ifndef LC_HOSTS_H
#define LC_HOSTS_H

#include "bootstrap/survey.h"
#include "core/family.h"

/* Collective over a new family. Where shared memory can't be had, all ranks of that host do without, and know why. */
int lc_hosts_discover(comm_t *root, const char *call);

/* Tells the host that this rank will send nothing more. */
void lc_hosts_announce_end(lc_family_t *family);

/* Gives up the table of hosts and the shared memory. */
void lc_hosts_leave(lc_family_t *family);

/* Sets the `hosts` of a split or a team, which the caller frees, and the counts beside it. False if out of memory. */
bool lc_hosts_number(comm_t *comm);

/* Describes this rank and its machine. The caller sets `host` and `open_error` once it has tried the shared file. */
int lc_card_fill(const comm_t *root, const char *call, lc_card_t *card);

#endif
