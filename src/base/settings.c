#include "base/settings.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/spelling.h"
#include "comm_backend.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LONGEST_TIMEOUT 1e9

typedef struct {
    const char *start;
    int length;
} text_t;

static text_t trimmed(const char *text)
{
    if (!text)
        return (text_t){"", 0};
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return (text_t){text, (int)length};
}

static text_t variable(const char *name)
{
    assert(lc_is_setting(name));
    return trimmed(getenv(name));
}

static int refuse(const char *call, const char *name, const char *expected)
{
    text_t text = variable(name);
    return comm_fail(COMM_ERR_SETTING, "%s: %s is \"%.*s\"; expected %s", call, name, text.length, text.start,
                     expected);
}

/* Returns 0 for a word that means off, 1 for one that means on, and -1 for any other. */
static int switch_value(text_t text)
{
    static const char *const words[] = {"0", "1", "off", "on", "no", "yes", "false", "true"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strlen(words[i]) == (size_t)text.length && strncasecmp(text.start, words[i], strlen(words[i])) == 0)
            return (int)(i % 2);
    return -1;
}

static int read_switch(const char *call, const char *name, const char *member, comm_switch_t option, bool *value)
{
    if (option != COMM_DEFAULT && option != COMM_ON && option != COMM_OFF)
        return comm_fail(COMM_ERR_ARGUMENT, "%s: options.%s is %d; expected COMM_DEFAULT, COMM_ON or COMM_OFF", call,
                         member, (int)option);
    if (option != COMM_DEFAULT) {
        *value = option == COMM_ON;
        return COMM_OK;
    }
    text_t text = variable(name);
    if (!text.length)
        return COMM_OK;
    if (switch_value(text) < 0)
        return refuse(call, name, "1, 0, on, off, yes, no, true or false");
    *value = switch_value(text);
    return COMM_OK;
}

static int read_whole(const char *call, const char *name, uint64_t least, uint64_t most, uint64_t *value)
{
    text_t text = variable(name);
    if (!text.length)
        return COMM_OK;
    char *end = NULL;
    errno = 0;
    uint64_t number = strtoull(text.start, &end, 10);
    if (errno || *text.start == '-' || end != text.start + text.length || number < least || number > most) {
        char expected[80] = "";
        lc_append(expected, sizeof expected, "a whole number from %" PRIu64 " to %" PRIu64, least, most);
        return refuse(call, name, expected);
    }
    *value = number;
    return COMM_OK;
}

static int read_count(const char *call, const char *name, const char *member, int option, int most, int *value)
{
    if (option < 0 || option > most)
        return comm_fail(COMM_ERR_ARGUMENT, "%s: options.%s is %d; expected 1 to %d", call, member, option, most);
    uint64_t number = (uint64_t)option;
    if (!option)
        COMM_TRY(read_whole(call, name, 1, (uint64_t)most, &number));
    *value = (int)number;
    return COMM_OK;
}

static int read_timeout(const char *call, double option, double *value)
{
    if (!(option >= 0 && option <= LONGEST_TIMEOUT))
        return comm_fail(COMM_ERR_ARGUMENT, "%s: options.timeout is %g; expected 0 to %g seconds", call, option,
                         LONGEST_TIMEOUT);
    text_t text = variable("COMM_TIMEOUT");
    if (option > 0 || !text.length) {
        *value = option;
        return COMM_OK;
    }
    /* The calling program's locale may use a decimal comma, so numbers are read in the C locale. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return comm_fail(COMM_ERR_MEMORY, "%s: out of memory", call);
    char *end = NULL;
    double seconds = strtod_l(text.start, &end, plain);
    freelocale(plain);
    if (end != text.start + text.length || !(seconds >= 0 && seconds <= LONGEST_TIMEOUT))
        return refuse(call, "COMM_TIMEOUT", "seconds up to 1e9, such as 600 or 0.5, or 0 for no limit");
    *value = seconds;
    return COMM_OK;
}

/* Returns a hash of the rack's name, which comes from the option or from COMM_RACK. If neither is set, the name is
 * SLURM_TOPOLOGY_ADDR without its last part. That variable lists the switches from the top one down, and then the node,
 * with dots between them. */
static uint64_t read_rack(const char *option)
{
    text_t label = option ? trimmed(option) : variable("COMM_RACK");
    if (!label.length) {
        label = trimmed(getenv("SLURM_TOPOLOGY_ADDR"));
        while (label.length && label.start[--label.length] != '.')
            ;
    }
    return lc_hash_text(0, label.start, (size_t)label.length);
}

static int read_trace(const char *call, const char *option, char *directory)
{
    text_t text = option ? trimmed(option) : variable("COMM_TRACE");
    if (!option && switch_value(text) >= 0)
        return switch_value(text) ? refuse(call, "COMM_TRACE", "a directory, such as ./trace") : COMM_OK;
    if (text.length >= LC_TRACE_PATH_BYTES)
        return comm_fail(COMM_ERR_SETTING, "%s: COMM_TRACE has %d bytes, and the limit is %d", call, text.length,
                         LC_TRACE_PATH_BYTES - 1);
    memcpy(directory, text.start, (size_t)text.length);
    return COMM_OK;
}

/* Reads core numbers and ranges such as 4-7, with commas or spaces between them. */
static int read_cores(const char *call, const char *option, lc_settings_t *settings)
{
    text_t text = option ? trimmed(option) : variable("COMM_PROGRESS_CORES");
    const char *at = text.start, *end = text.start + text.length;
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): `next` is NULL only when the loop returns early */
    while ((at += strspn(at, ", \t\r\n")) < end) {
        char *next = NULL;
        long first = isdigit((unsigned char)*at) ? strtol(at, &next, 10) : -1, last = first;
        if (next && next[0] == '-' && isdigit((unsigned char)next[1]))
            last = strtol(next + 1, &next, 10);
        if (first < 0 || last < first || last >= CPU_SETSIZE)
            return comm_fail(option ? COMM_ERR_ARGUMENT : COMM_ERR_SETTING,
                             "%s: %s is \"%.*s\"; expected core numbers under %d, such as 3,7 or 60-63", call,
                             option ? "options.progress_cores" : "COMM_PROGRESS_CORES", text.length, text.start,
                             CPU_SETSIZE);
        for (long core = first; core <= last; core++)
            CPU_SET((size_t)core, &settings->progress_cores);
        at = next;
    }
    return COMM_OK;
}

int lc_settings_read(const char *call, const comm_options_t *options, lc_settings_t *settings)
{
    *settings = (lc_settings_t){.shm = true,
                                .gpu = true,
                                .device_copy = true,
                                .cuda_ipc = true,
                                .gpu_aware = true,
                                .rack = read_rack(options->rack),
                                .shuffle = options->shuffle,
                                .log = options->log,
                                .log_arg = options->log_arg};
    COMM_TRY(read_switch(call, "COMM_SHM", "shm", options->shm, &settings->shm));
    COMM_TRY(read_switch(call, "COMM_LOOPBACK", "loopback", options->loopback, &settings->loopback));
    COMM_TRY(read_switch(call, "COMM_VERIFY", "verify", options->verify, &settings->verify));
    COMM_TRY(read_switch(call, "COMM_GPU", "gpu", options->gpu, &settings->gpu));
    COMM_TRY(read_switch(call, "COMM_DEVICE_COPY", "device_copy", options->device_copy, &settings->device_copy));
    COMM_TRY(read_switch(call, "COMM_CUDA_IPC", "cuda_ipc", options->cuda_ipc, &settings->cuda_ipc));
    COMM_TRY(read_switch(call, "COMM_GPU_AWARE", "gpu_aware", options->gpu_aware, &settings->gpu_aware));
    COMM_TRY(read_switch(call, "COMM_FORCE_GPU_AWARE", "force_gpu_aware", options->force_gpu_aware,
                         &settings->force_gpu_aware));
    COMM_TRY(
        read_switch(call, "COMM_GPU_ON_DEMAND", "gpu_on_demand", options->gpu_on_demand, &settings->gpu_on_demand));
    COMM_TRY(read_switch(call, "COMM_NCCL", "nccl", options->nccl, &settings->nccl));
    COMM_TRY(read_switch(call, "COMM_STATS", "stats", options->stats, &settings->stats));
    COMM_TRY(read_switch(call, "COMM_PROGRESS", "progress", options->progress, &settings->progress));
    COMM_TRY(read_cores(call, options->progress_cores, settings));
    COMM_TRY(read_trace(call, options->trace, settings->trace));
    COMM_TRY(read_count(call, "COMM_RANKS_PER_HOST", "ranks_per_host", options->ranks_per_host, INT_MAX,
                        &settings->ranks_per_host));
    bool threads = options->backend && options->backend->prepare;
    COMM_TRY(read_count(call, "COMM_RANKS", "ranks", options->ranks, threads ? COMM_MAX_THREAD_RANKS : INT_MAX,
                        &settings->ranks));
    COMM_TRY(read_timeout(call, options->timeout, &settings->timeout));
    return options->shuffle ? COMM_OK : read_whole(call, "COMM_SHUFFLE", 0, UINT64_MAX, &settings->shuffle);
}

void lc_settings_log(const lc_settings_t *settings, const char *line)
{
    if (settings->log)
        settings->log(line, settings->log_arg);
    else
        (void)fprintf(stderr, "latcomm: %s\n", line);
}
