/* Errors, output, clocks and the version. */
#include "layer.h"

#include <stdarg.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Prints the whole line with a single fprintf, so that different nodes' lines don't mix. The line has the same prefix
 * as in the real QMP, since users' scripts look for it. */
static int print_line(FILE *stream, const char *kind, const char *format, va_list arguments)
{
    char host[256] = "", *text = NULL;
    gethostname(host, sizeof host - 1);
    int length = vasprintf(&text, format, arguments);
    fprintf(stream, "QMP m%d,n%d@%s%s: %s\n", lc_qmp.node, lc_qmp.nodes, host, kind, length < 0 ? format : text);
    if (length >= 0)
        free(text);
    return length;
}

#define PRINT_LINE(stream, kind)                                                                                       \
    va_list arguments;                                                                                                 \
    va_start(arguments, format);                                                                                       \
    int length = print_line(stream, kind, format, arguments);                                                          \
    va_end(arguments)

int QMP_printf(const char *format, ...)
{
    PRINT_LINE(stdout, "");
    return length;
}

int QMP_fprintf(FILE *stream, const char *format, ...)
{
    PRINT_LINE(stream, "");
    return length;
}

int QMP_info(const char *format, ...)
{
    PRINT_LINE(stdout, " info");
    return length;
}

int QMP_error(const char *format, ...)
{
    PRINT_LINE(stderr, " error");
    return length;
}

static void print_failure(const char *call, const char *format, va_list arguments)
{
    char kind[96];
    snprintf(kind, sizeof kind, " error: %s", call);
    print_line(stderr, kind, format, arguments);
}

void QMP_abort(int exit_code)
{
    QMP_error("aborting with code %d", exit_code);
    fflush(NULL);
    lc_qmp_native_abort(exit_code);
}

void QMP_abort_string(int exit_code, char *message)
{
    QMP_error("%s", message ? message : "");
    QMP_abort(exit_code);
}

void lc_qmp_die(const char *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_failure(call, format, arguments);
    va_end(arguments);
    fflush(NULL);
    lc_qmp_native_abort(1);
}

QMP_status_t lc_qmp_refuse(QMP_status_t status, const char *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_failure(call, format, arguments);
    va_end(arguments);
    lc_qmp.last_error = status;
    return status;
}

void *lc_qmp_allocate(const char *call, size_t bytes)
{
    void *memory = bytes <= PTRDIFF_MAX ? malloc(bytes ? bytes : 1) : NULL;
    if (!memory)
        lc_qmp_refuse(QMP_NOMEM_ERR, call, "there is no room for %zu bytes", bytes);
    return memory;
}

const char *QMP_error_string(QMP_status_t status)
{
    static const struct {
        QMP_status_t status;
        const char *text;
    } texts[] = {{QMP_SUCCESS, "no error"},
                 {QMP_ERROR, "the call failed"},
                 {QMP_NOT_INITED, "QMP isn't initialized"},
                 {QMP_RTENV_ERR, "the job's environment is unusable"},
                 {QMP_CPUINFO_ERR, "the processor can't be identified"},
                 {QMP_NODEINFO_ERR, "the node can't be identified"},
                 {QMP_NOMEM_ERR, "out of memory"},
                 {QMP_MEMSIZE_ERR, "a send is longer than its receive"},
                 {QMP_HOSTNAME_ERR, "the host has no name"},
                 {QMP_INITSVC_ERR, "the transport didn't start"},
                 {QMP_TOPOLOGY_EXISTS, "the communicator already has a topology"},
                 {QMP_CH_TIMEOUT, "connecting took too long"},
                 {QMP_NOTSUPPORTED, "this build can't do that"},
                 {QMP_SVC_BUSY, "the transport is occupied"},
                 {QMP_BAD_MESSAGE, "a message is malformed"},
                 {QMP_INVALID_ARG, "an argument is wrong"},
                 {QMP_INVALID_TOPOLOGY, "the topology is wrong"},
                 {QMP_NONEIGHBOR_INFO, "the neighbours are unknown"},
                 {QMP_MEMSIZE_TOOBIG, "a message is too long"},
                 {QMP_BAD_MEMORY, "a message's memory is unusable"},
                 {QMP_NO_PORTS, "the transport has run out of ports"},
                 {QMP_NODE_OUTRANGE, "there is no such node"},
                 {QMP_CHDEF_ERR, "the two ends can't be connected"},
                 {QMP_MEMUSED_ERR, "another receive has this memory"},
                 {QMP_INVALID_OP, "the handle can't do that now"},
                 {QMP_TIMEOUT, "a wait took too long"}};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (texts[i].status == status)
            return texts[i].text;
    static _Thread_local char unknown[48];
    snprintf(unknown, sizeof unknown, "%d is not a status of QMP", (int)status);
    return unknown;
}

QMP_status_t QMP_get_error_number(QMP_msghandle_t handle)
{
    return handle ? QMP_SUCCESS : lc_qmp.last_error;
}

const char *QMP_get_error_string(QMP_msghandle_t handle)
{
    return QMP_error_string(QMP_get_error_number(handle));
}

int QMP_verbose(int level)
{
    static atomic_int verbosity;
    return atomic_exchange(&verbosity, level);
}

int QMP_profcontrol(int level)
{
    return atomic_exchange(&lc_qmp.profile_level, level);
}

static int64_t nanoseconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t lc_qmp_now(void)
{
    return nanoseconds_on(CLOCK_MONOTONIC);
}

double QMP_time(void)
{
    return (double)nanoseconds_on(CLOCK_REALTIME) / 1e9;
}

double QMP_get_total_qmp_time(void)
{
    return (double)lc_qmp.nanoseconds / 1e9;
}

void QMP_reset_total_qmp_time(void)
{
    lc_qmp.nanoseconds = 0;
}

const char *QMP_version_str(void)
{
    return "2.5.3";
}

int QMP_version_int(void)
{
    return 2005003;
}
