#include "conformance.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

_Thread_local const char *conformance_current = "a check";

void conformance_fail(const comm_t *comm, const char *file, int line, const char *condition, const char *format, ...)
{
    char detail[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(detail, sizeof detail, format, values);
    va_end(values);
    fprintf(stderr, "FAILED %s on rank %d of %d\n  %s:%d: %s\n  %s\n", conformance_current, comm_rank(comm),
            comm_size(comm), file, line, condition, detail);
    comm_abort(comm, 1);
}

void *conformance_allocate(const comm_t *comm, size_t bytes)
{
    void *memory = calloc(bytes ? bytes : 1, 1);
    CHECK(memory, "no memory for %zu bytes", bytes);
    return memory;
}
