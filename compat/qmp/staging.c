/* Staging buffers: contiguous copies of messages that are in flight.
 *
 * A message holds one only from its start until it completes, so that memory doesn't grow with the number of handles.
 * Spare buffers are kept for later starts, in one list for each power of two. */
#include "staging.h"

#include <limits.h>
#include <stdlib.h>

enum { SIZE_CLASSES = sizeof(unsigned long long) * CHAR_BIT };

/* A spare buffer starts with the address of the next one. */
static void **spares[SIZE_CLASSES];

static int size_class_of(size_t bytes)
{
    return SIZE_CLASSES - __builtin_clzll((bytes < sizeof(void *) ? sizeof(void *) : bytes) - 1);
}

static void *pop(int size_class)
{
    void **buffer = spares[size_class];
    if (buffer)
        spares[size_class] = *buffer;
    return buffer;
}

void *lc_qmp_staging_take(const char *call, size_t bytes)
{
    void *buffer = pop(size_class_of(bytes));
    if (!buffer && !(buffer = malloc((size_t)1 << size_class_of(bytes))))
        lc_qmp_die(call, "there is no room for a copy of this message of %zu bytes", bytes);
    return buffer;
}

void lc_qmp_staging_give(void *buffer, size_t bytes)
{
    *(void **)buffer = spares[size_class_of(bytes)];
    spares[size_class_of(bytes)] = buffer;
}

void lc_qmp_staging_trim(size_t bytes)
{
    free(pop(size_class_of(bytes)));
}
