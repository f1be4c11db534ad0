/* What a halo plan contributes to checking mode and to the watchdog's reports. */
#ifndef LC_HALO_FAULTS_H
#define LC_HALO_FAULTS_H

#include "halo/halo.h"

/* Of the user's memory that the program sends from, which must be the host's. */
uint32_t lc_halo_source_crc(const comm_halo_t *halo, const lc_program_t *program);

/* COMM_ERR_CORRUPT unless that memory still has the plan's `source_crc`. `end` is "wait" or "release". */
int lc_halo_check_sources(comm_halo_t *halo, const lc_program_t *program, const char *end, const char *call);

/* "-t +t": where the peer of a message that holds several regions lies. Cut short with "..." if need be. */
void lc_halo_name_directions(const comm_halo_t *halo, const lc_halo_message_t *message, char *name, size_t capacity);

#endif
