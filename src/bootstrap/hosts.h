/* Finding out which ranks share a host, and setting up their shared memory. */
#ifndef LC_HOSTS_H
#define LC_HOSTS_H

#include "bootstrap/survey.h"
#include "core/family.h"

/* Finds out which ranks share each host, and sets up their shared memory. It is collective over a new family. If shared
 * memory fails on a host, the call still succeeds: all of that host's ranks do without, and record the reason. */
int lc_hosts_discover(comm_t *root, const char *call);

/* Sets the flag in shared memory that tells the host's other ranks that this rank will send nothing more. */
void lc_hosts_announce_end(lc_family_t *family);

/* Frees this rank's table of hosts, or its hold on the shared one, and closes the shared memory. */
void lc_hosts_leave(lc_family_t *family);

/* Numbers the hosts of a new split or team: it sets `hosts`, `host_count`, `host_rank` and `host_size` in `comm`. The
 * caller must free `hosts` in the end. Returns false if out of memory. */
bool lc_hosts_number(comm_t *comm);

/* Fills in the card that describes this rank and its machine. The caller updates `host` and `open_error` once it has
 * tried to open the job's file in /dev/shm. */
int lc_card_fill(const comm_t *root, const char *call, lc_card_t *card);

#endif
