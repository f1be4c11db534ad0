/* Spreading a host's ranks over its GPUs. */
#ifndef LC_DEVICE_CHOOSE_H
#define LC_DEVICE_CHOOSE_H

#include <stdbool.h>
#include <stdint.h>

enum { LC_MOST_DEVICES = 64 };

/* Returns the device for `rank`, one of the `ranks` of a host. Bit d of near[r] is set if device d is near the cores of
 * rank r. The devices get equal numbers of ranks, give or take one, since sharing a GPU costs more than using a far
 * one. */
int lc_choose_device(const uint64_t *near, int ranks, int rank, int devices);

/* Returns whether the calling thread's affinity includes any core of `mask`. The mask is text in the form that Linux
 * prints: hexadecimal digits, grouped by commas. */
bool lc_runs_on_any_of(const char *mask);

/* Returns whether the calling thread may run on a core that Linux lists as local to the PCI device at this address.
 * Returns false if Linux has no such list. */
bool lc_runs_near(const char *pci_address);

#endif
