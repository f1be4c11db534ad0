/* Each line of the input is the value of one COMM_* variable. They give sane settings, or an error that names one. */
#include "base/settings.h"
#include "comm_backend.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static const char *const names[] = {"COMM_TIMEOUT",  "COMM_RANKS",  "COMM_SHUFFLE",        "COMM_SHM",
                                    "COMM_RACK",     "COMM_TRACE",  "SLURM_TOPOLOGY_ADDR", "COMM_RANKS_PER_HOST",
                                    "COMM_LOOPBACK", "COMM_VERIFY", "COMM_STATS",          "COMM_GPU"};
enum { VARIABLES = sizeof names / sizeof *names };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    /* Not setenv, which keeps every value for good, and hides their ends from AddressSanitizer. */
    char *entries[VARIABLES + 1] = {0}, **saved = environ;
    for (size_t i = 0, offset = 0; i < VARIABLES && offset < length; i++) {
        const uint8_t *end = memchr(bytes + offset, '\n', length - offset);
        size_t line = end ? (size_t)(end - bytes) - offset : length - offset;
        entries[i] = calloc(strlen(names[i]) + line + 2, 1);
        if (!entries[i])
            abort();
        memcpy(stpcpy(stpcpy(entries[i], names[i]), "="), bytes + offset, line);
        offset += line + 1;
    }
    lc_settings_t settings;
    environ = entries;
    int status = lc_settings_read("fuzz", &COMM_OPTIONS(.backend = comm_backend_single()), &settings);
    environ = saved;
    bool sane = settings.timeout >= 0 && settings.timeout <= 1e9 && settings.ranks >= 0 &&
                settings.ranks <= COMM_MAX_THREAD_RANKS && settings.ranks_per_host >= 0;
    if (!sane || (status != COMM_OK && (status != COMM_ERR_SETTING || !strstr(comm_error(), "fuzz: COMM_"))))
        abort();
    for (size_t i = 0; i < VARIABLES; i++)
        free(entries[i]);
    return 0;
}
