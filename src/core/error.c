#include "core/error.h"

#include "core/communicator.h"

#include <string.h>

void lc_append_rank(char *text, size_t capacity, const comm_t *comm)
{
    if (comm && lc_global_rank(comm, comm->rank) != comm->rank)
        lc_append(text, capacity, "rank %d (global %d): ", comm->rank, lc_global_rank(comm, comm->rank));
    else if (comm)
        lc_append(text, capacity, "rank %d: ", comm->rank);
}

void lc_set_error(const comm_t *comm, const char *call, const char *format, ...)
{
    char text[LC_ERROR_BYTES] = "";
    lc_append(text, sizeof text, "%s: ", call);
    lc_append_rank(text, sizeof text, comm);
    va_list arguments;
    va_start(arguments, format);
    lc_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    comm_fail(COMM_OK, "%s", text);
}

static bool is_struct_size(size_t size)
{
    enum { LARGEST_STRUCT = 1 << 16 };
    return size > 0 && size <= LARGEST_STRUCT && size % sizeof(size_t) == 0;
}

int lc_read_options(const comm_t *comm, const char *call, const void *given, void *options, size_t size)
{
    memset(options, 0, size);
    size_t given_size = sizeof(size_t);
    if (given)
        memcpy(&given_size, given, sizeof given_size);
    if (!is_struct_size(given_size))
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "the struct's size member is %zu; set it to sizeof the struct",
                       given_size);
    for (size_t i = size; given && i < given_size; i++)
        if (((const char *)given)[i])
            return lc_fail(comm, COMM_ERR_UNSUPPORTED, call,
                           "the struct sets byte %zu, but this older library knows only %zu bytes of it", i, size);
    if (given)
        memcpy(options, given, given_size < size ? given_size : size);
    memcpy(options, &size, sizeof size);
    return COMM_OK;
}

int lc_read_element(const comm_t *comm, const char *call, const char *name, const void *array, int index, void *element,
                    size_t size)
{
    size_t stride = 0, own = 0;
    memcpy(&stride, array, sizeof stride);
    const char *given = (const char *)array + (is_struct_size(stride) ? (size_t)index * stride : 0);
    memcpy(&own, given, sizeof own);
    if (own != stride || !is_struct_size(own))
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "the size member of %s[%d] is %zu; set it to sizeof the struct",
                       name, index, own);
    return lc_read_options(comm, call, given, element, size);
}
