/* Parsing the -qmp-* flags. getopt can't do it, since they are mixed with the program's own arguments and take any
 * number of words. */
#include "layer.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define CALL "QMP_init_msg_passing"
#define SEPARATORS "xX, \t\r"

static void append(lc_qmp_list_t *list, int value)
{
    int *values = realloc(list->values, ((size_t)list->count + 1) * sizeof(int));
    if (!values)
        lc_qmp_die(CALL, "out of memory");
    values[list->count++] = value;
    list->values = values;
}

/* Returns whether a command-line word is a number or a list of numbers, such as 4, 1x1x2x2 or 1,1,2,2. Any other word,
 * such as the file name 8888.in, is left to the program. */
static bool is_numbers(const char *word)
{
    return isdigit((unsigned char)*word) && !word[strspn(word, "0123456789" SEPARATORS)];
}

static void append_numbers(lc_qmp_list_t *list, const char *flag, char *word)
{
    for (char *rest = word; *rest; rest += strspn(rest, SEPARATORS)) {
        long value = strtol(rest, &rest, 10);
        if (value > INT_MAX)
            lc_qmp_die(CALL, "%s %s is out of range", flag, word);
        append(list, (int)value);
    }
}

static lc_qmp_list_t take(int *argc, char **argv, const char *flag)
{
    lc_qmp_list_t list = {0};
    int kept = 1;
    for (int i = 1; i < *argc; i++) {
        if (strcasecmp(argv[i], flag) != 0) {
            argv[kept++] = argv[i];
            continue;
        }
        list.count = 0; /* if a flag is repeated, the last one counts */
        while (i + 1 < *argc && is_numbers(argv[i + 1]))
            append_numbers(&list, flag, argv[++i]);
        if (!list.count)
            lc_qmp_die(CALL, "%s needs whole numbers, but is followed by \"%s\"", flag,
                       i + 1 < *argc ? argv[i + 1] : "");
    }
    if (kept < *argc) {
        argv[kept] = NULL;
        *argc = kept;
    }
    return list;
}

lc_qmp_flags_t lc_qmp_flags_take(int *argc, char **argv)
{
    lc_qmp_flags_t flags = {0};
    if (argc && argv) {
        flags.geometry = take(argc, argv, "-qmp-geom");
        flags.allocated_map = take(argc, argv, "-qmp-alloc-map");
        flags.logical_map = take(argc, argv, "-qmp-logic-map");
        flags.jobs = take(argc, argv, "-qmp-job");
        flags.ranks = take(argc, argv, "-qmp-nmpi");
    }
    return flags;
}
