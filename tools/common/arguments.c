#include "arguments.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

__attribute__((format(printf, 2, 3))) static void append(argument_error_t *error, const char *format, ...)
{
    size_t used = strlen(error->text);
    va_list values;
    va_start(values, format);
    (void)vsnprintf(error->text + used, sizeof error->text - used, format, values);
    va_end(values);
}

static bool refuse(argument_error_t *error, const char *option, const char *text, const char *expected)
{
    error->text[0] = '\0';
    append(error, "%s '%.80s': expected %s", option, text, expected);
    return false;
}

static const char *skip_blanks(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* read_digits and read_whole return the end of the number that they read, or NULL if there is none or it overflows.
 * They avoid strtoull, which would accept -1, and could read the start of the list 0x2x1x1 as hexadecimal. */
static const char *read_digits(const char *text, uint64_t *value)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    for (*value = 0; isdigit((unsigned char)*text); text++)
        if (__builtin_mul_overflow(*value, 10, value) || __builtin_add_overflow(*value, *text - '0', value))
            return NULL;
    return text;
}

static const char *read_whole(const char *text, uint64_t *value)
{
    text = read_digits(text + (*text == '+'), value);
    if (!text || tolower((unsigned char)*text) != 'e')
        return text;
    uint64_t exponent = 0;
    text = read_digits(text + 1 + (text[1] == '+'), &exponent);
    for (; text && exponent > 0 && *value > 0; exponent--)
        if (__builtin_mul_overflow(*value, 10, value))
            return NULL;
    return text;
}

static bool is_end(const char *text)
{
    return text && *skip_blanks(text) == '\0';
}

bool parse_int(const char *option, const char *text, int least, int most, int *value, argument_error_t *error)
{
    const char *start = skip_blanks(text);
    bool negative = start[0] == '-' && start[1] != '+';
    uint64_t magnitude = 0;
    if (is_end(read_whole(start + negative, &magnitude)) && magnitude <= INT64_MAX) {
        int64_t number = negative ? -(int64_t)magnitude : (int64_t)magnitude;
        if (number >= least && number <= most) {
            *value = (int)number;
            return true;
        }
    }
    refuse(error, option, text, "a whole number");
    append(error, " from %d to %d", least, most);
    return false;
}

bool parse_uint64(const char *option, const char *text, uint64_t *value, argument_error_t *error)
{
    return is_end(read_whole(skip_blanks(text), value)) ||
           refuse(error, option, text, "a whole number from 0 to 18446744073709551615");
}

bool parse_double(const char *option, const char *text, double *value, argument_error_t *error)
{
    char *end = NULL;
    *value = strtod(text, &end);
    return (end != text && is_end(end) && isfinite(*value)) ||
           refuse(error, option, text, "a finite number, such as 0.125 or 1e-13");
}

/* Reads a list of positive whole numbers, and stores the first `capacity` of them. Returns how many the list has, or -1
 * if it is malformed. */
static int read_list(const char *text, int *values, int capacity)
{
    for (int count = 0;;) {
        uint64_t value = 0;
        const char *end = read_whole(skip_blanks(text), &value);
        if (!end || value < 1 || value > INT32_MAX)
            return -1;
        if (count < capacity)
            values[count] = (int)value;
        count++;
        text = skip_blanks(end);
        if (*text == '\0')
            return count;
        if (strchr(",xX", *text))
            text++;
        else if (text == end)
            return -1;
    }
}

bool parse_list(const char *option, const char *text, int fewest, int most, int *values, int *count,
                argument_error_t *error)
{
    int found = read_list(text, values, most);
    if (found >= fewest && found <= most) {
        if (count)
            *count = found;
        return true;
    }
    refuse(error, option, text, "");
    if (fewest < most)
        append(error, "%d to ", fewest);
    append(error, "%d whole numbers from 1 to %d, separated by commas or x", most, INT32_MAX);
    if (found >= 0)
        append(error, "; found %d", found);
    return false;
}

bool parse_choice(const char *option, const char *text, const char *const *names, int *index, argument_error_t *error)
{
    const char *word = skip_blanks(text);
    for (int i = 0; names[i]; i++) {
        size_t length = strlen(names[i]);
        if (strncasecmp(word, names[i], length) == 0 && is_end(word + length)) {
            *index = i;
            return true;
        }
    }
    refuse(error, option, text, names[0]);
    for (int i = 1; names[0] && names[i]; i++)
        append(error, "%s%s", names[i + 1] ? ", " : " or ", names[i]);
    return false;
}
