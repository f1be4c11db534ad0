#include "base/error.h"

#include <stdio.h>
#include <string.h>

/* The text of comm_error(). It belongs to the thread rather than to a communicator, because a call that fails to create
 * a communicator leaves none to hold the text. */
static _Thread_local char last_error[LC_ERROR_BYTES];

const char *comm_error(void)
{
    return last_error;
}

void lc_append_list(char *text, size_t capacity, const char *format, va_list arguments)
{
    size_t used = strlen(text);
    if (vsnprintf(text + used, capacity - used, format, arguments) >= (int)(capacity - used))
        memcpy(text + capacity - sizeof "...", "...", sizeof "...");
}

void lc_append(char *text, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    lc_append_list(text, capacity, format, arguments);
    va_end(arguments);
}

/* The new error text is built in a separate buffer, because one of the arguments may be the old text from
 * comm_error(). */
int comm_fail(int status, const char *format, ...)
{
    char text[LC_ERROR_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    lc_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
    return status;
}

int comm_fail_text(int status, const char *text)
{
    return comm_fail(status, "%s", text ? text : "");
}
