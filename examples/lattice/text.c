#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

text_t text_head(text_t text, size_t length)
{
    return (text_t){text.start, length < text.length ? length : text.length};
}

text_t text_skip(text_t text, size_t length)
{
    size_t skipped = text_head(text, length).length;
    return skipped ? (text_t){text.start + skipped, text.length - skipped} : text;
}

static bool is_blank(char c)
{
    return c == '\0' || isspace((unsigned char)c);
}

text_t text_trim(text_t text)
{
    while (text.length > 0 && is_blank(text.start[0]))
        text = text_skip(text, 1);
    while (text.length > 0 && is_blank(text.start[text.length - 1]))
        text.length--;
    return text;
}

text_t text_take(text_t *rest, const char *separators)
{
    size_t length = 0;
    while (length < rest->length && (rest->start[length] == '\0' || !strchr(separators, rest->start[length])))
        length++;
    text_t taken = text_head(*rest, length);
    *rest = text_skip(*rest, length + 1);
    return taken;
}

bool text_starts_with(text_t text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text.start && text.length >= length && strncasecmp(text.start, prefix, length) == 0;
}

bool text_equals(text_t text, const char *word)
{
    return text.length == strlen(word) && text_starts_with(text, word);
}

shown_text_t text_show(text_t text)
{
    shown_text_t shown = {{0}};
    for (size_t i = 0; i < text.length && i < sizeof shown.string - 1; i++)
        shown.string[i] = isprint((unsigned char)text.start[i]) ? text.start[i] : '?';
    return shown;
}

bool text_to_integer(text_t text, int base, int64_t *value)
{
    shown_text_t copy = text_show(text);
    char *end = NULL;
    errno = 0;
    *value = strtoll(copy.string, &end, base);
    return errno == 0 && text.length > 0 && (size_t)(end - copy.string) == text.length;
}

bool text_to_checksum(text_t text, uint32_t *value)
{
    int64_t wide = 0;
    bool valid = text_to_integer(text, 16, &wide) && wide >= 0 && wide <= UINT32_MAX;
    *value = (uint32_t)wide;
    return valid;
}

bool text_to_real(text_t text, double *value)
{
    shown_text_t copy = text_show(text);
    char *end = NULL;
    *value = strtod(copy.string, &end);
    return text.length > 0 && (size_t)(end - copy.string) == text.length;
}
