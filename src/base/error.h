/* The size of the error text that comm_error() returns, and functions that build such a text piece by piece. */
#ifndef LC_BASE_ERROR_H
#define LC_BASE_ERROR_H

#include "comm.h"

#include <stdarg.h>

enum { LC_ERROR_BYTES = 4096 };

/* These append formatted text to the string in `text`. A string that would exceed `capacity` is cut, and ends in
 * "...". */
__attribute__((format(printf, 3, 4))) void lc_append(char *text, size_t capacity, const char *format, ...);
__attribute__((format(printf, 3, 0))) void lc_append_list(char *text, size_t capacity, const char *format,
                                                          va_list arguments);

#endif
