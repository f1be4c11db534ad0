/* How checking mode catches a program that writes what an exchange is still sending. */
#ifndef LC_HALO_CHECKSUM_H
#define LC_HALO_CHECKSUM_H

#include "halo/plan/driver.h"

/* The CRC of all the user's memory that the latest exchange sends from. */
uint32_t lc_halo_source_crc(const lc_halo_driver_t *driver);

/* Returns COMM_ERR_CORRUPT if that memory no longer has the CRC `before`. `end` is "wait" or "release". */
int lc_halo_check_sources(const lc_halo_driver_t *driver, uint32_t before, const char *end, const char *call);

#endif
