/* The names of the settings, and warnings about variables that look like them but have no effect. */
#ifndef LC_SPELLING_H
#define LC_SPELLING_H

#include "base/settings.h"

bool lc_is_setting(const char *name);

/* Logs one warning for each environment variable that looks like a misspelt setting, and names that setting. */
void lc_warn_of_misspelt_settings(const lc_settings_t *settings, const char *call);

#endif
