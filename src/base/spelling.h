/* Knows the names of the COMM_* environment variables, and warns of variables that resemble one but have no effect. */
#ifndef LC_SPELLING_H
#define LC_SPELLING_H

#include "base/settings.h"

bool lc_is_setting(const char *name);

/* Logs one warning for each environment variable that looks like a misspelt setting, and names that setting. */
void lc_warn_of_misspelt_settings(const lc_settings_t *settings, const char *call);

#endif
