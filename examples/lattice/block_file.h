/* Moving a rank's block between memory and its scattered places in a file that holds the whole lattice. */
#ifndef LATTICE_BLOCK_FILE_H
#define LATTICE_BLOCK_FILE_H

#include "gauge.h"

enum { MAX_RUN_SITES = 256 };

/* Local sites that follow one another in the file too, as the file stores them. Start with all members 0. */
typedef struct {
    int32_t first, count;
    uint64_t first_global;
    unsigned char bytes[MAX_RUN_SITES * sizeof(site_links_t)];
} run_t;

/* Steps to the next run; false after the last. */
bool run_next(run_t *run, const geometry_t *geometry);

/* Reads or writes the run's bytes. A failure sets errno. */
bool run_transfer(run_t *run, int fd, const gauge_header_t *header, bool writing);

#endif
