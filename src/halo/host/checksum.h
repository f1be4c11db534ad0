/* Checksums with which checking mode catches a user's program that changes data while an exchange is still sending
 * it. */
#ifndef LC_HALO_CHECKSUM_H
#define LC_HALO_CHECKSUM_H

#include "halo/plan/driver.h"

/* Returns the CRC of all the user's memory that the latest exchange sends from. */
uint32_t lc_halo_source_crc(const lc_halo_driver_t *driver);

/* Returns COMM_ERR_CORRUPT if lc_halo_source_crc no longer gives `before`. `end` is "wait" or "release", and tells the
 * error message until which call the memory had to stay unchanged. */
int lc_halo_check_sources(const lc_halo_driver_t *driver, uint32_t before, const char *end, const char *call);

#endif
