/* What a halo plan contributes to checking mode and to the watchdog's reports. */
#ifndef LC_HALO_FAULTS_H
#define LC_HALO_FAULTS_H

#include "grid/halo.h"

/* Of the user's memory that the running exchange sends from, which must be the host's. */
uint32_t lc_halo_source_crc(const comm_halo_t *halo);

/* COMM_ERR_CORRUPT unless that memory still has the CRC that it had at the start. */
int lc_halo_check_sources(const comm_halo_t *halo, uint32_t crc_at_start, const char *call);

/* "-t +t": where the peer of a message that holds several regions lies. Cut short with "..." if need be. */
void lc_halo_name_directions(const comm_halo_t *halo, const lc_halo_message_t *message, char *name, size_t capacity);

#endif
