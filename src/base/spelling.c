#include "base/spelling.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { LONGEST_NAME = 48, PREFIX_LETTERS = 4, LONGEST_STEM = 8 };

/* Every variable that the library or libqmp reads. */
static const char *const names[] = {
    "COMM_RANKS",         "COMM_RANKS_PER_HOST", "COMM_RACK",     "COMM_SHM",       "COMM_LOOPBACK",
    "COMM_TIMEOUT",       "COMM_VERIFY",         "COMM_SHUFFLE",  "COMM_STATS",     "COMM_TRACE",
    "COMM_PROGRESS",      "COMM_PROGRESS_CORES", "COMM_GPU",      "COMM_GPU_AWARE", "COMM_FORCE_GPU_AWARE",
    "COMM_GPU_ON_DEMAND", "COMM_DEVICE_COPY",    "COMM_CUDA_IPC", "COMM_NCCL",      "COMM_QMP_PLAIN"};

enum { NAME_COUNT = sizeof names / sizeof *names };

bool lc_is_setting(const char *name)
{
    for (int i = 0; i < NAME_COUNT; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* A name's letters and digits, in capitals. */
typedef struct {
    char text[LONGEST_NAME + 1];
    int length;
} letters_t;

static letters_t letters_of(const char *name)
{
    letters_t letters = {"", 0};
    for (; *name; name++)
        if (*name >= 'a' && *name <= 'z') /* toupper would depend on the program's locale */
            letters.text[letters.length++] = (char)(*name - 'a' + 'A');
        else if ((*name >= 'A' && *name <= 'Z') || (*name >= '0' && *name <= '9'))
            letters.text[letters.length++] = *name;
    return letters;
}

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* Returns the edit distance between two names: the fewest insertions, deletions, replacements and swaps of adjacent
 * letters that turn `a` into `b`. */
static int edits_between(const letters_t *a, const letters_t *b)
{
    int edits[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (int i = 0; i <= a->length; i++)
        for (int j = 0; j <= b->length; j++) {
            edits[i][j] = !i || !j ? i + j
                                   : smaller(smaller(edits[i - 1][j], edits[i][j - 1]) + 1,
                                             edits[i - 1][j - 1] + (a->text[i - 1] != b->text[j - 1]));
            if (i > 1 && j > 1 && a->text[i - 1] == b->text[j - 2] && a->text[i - 2] == b->text[j - 1])
                edits[i][j] = smaller(edits[i][j], edits[i - 2][j - 2] + 1);
        }
    return edits[a->length][b->length];
}

/* Returns whether the typed name contains most of what follows "COMM_" in the setting's name. For example, COMM_TRACING
 * matches COMM_TRACE, COMM_NUM_RANKS matches COMM_RANKS, and COMM_TIMEOUT_SECS matches COMM_TIMEOUT. */
static bool has_stem_of(const letters_t *typed, const letters_t *setting)
{
    int word = setting->length - PREFIX_LETTERS;
    return word > 4 && memmem(typed->text, (size_t)typed->length, setting->text + PREFIX_LETTERS,
                              (size_t)(word > 6 ? smaller(word - 2, LONGEST_STEM) : 4));
}

/* Returns the setting that a variable's name was probably meant to be, or NULL. The prefix COMM alone is not enough,
 * because other programs use it too: the rest of the name must also resemble a setting. */
static const char *likely_setting(const char *name)
{
    if (strncasecmp(name, "LATCOMM", strlen("LATCOMM")) == 0)
        name += strlen("LAT");
    letters_t typed = letters_of(name);
    bool has_prefix = strncasecmp(name, "COMM_", strlen("COMM_")) == 0;
    const char *best = NULL;
    for (int i = 0, fewest = INT_MAX; typed.text[0] == 'C' && i < NAME_COUNT; i++) {
        letters_t setting = letters_of(names[i]);
        int edits = edits_between(&typed, &setting);
        int allowed = has_prefix && setting.length - PREFIX_LETTERS > 4 ? 2 : 1;
        if (edits < fewest && (edits <= allowed || (has_prefix && has_stem_of(&typed, &setting)))) {
            fewest = edits;
            best = names[i];
        }
    }
    return best;
}

void lc_warn_of_misspelt_settings(const lc_settings_t *settings, const char *call)
{
    for (char **entry = environ; entry && *entry; entry++) {
        char name[LONGEST_NAME + 1] = "", line[256];
        size_t length = strcspn(*entry, "=");
        if (length > LONGEST_NAME || strlen(*entry) <= length + 1)
            continue;
        memcpy(name, *entry, length);
        const char *meant = lc_is_setting(name) ? NULL : likely_setting(name);
        if (!meant)
            continue;
        (void)snprintf(line, sizeof line, "%s: \"%s\" is not a setting and has no effect; did you mean %s?", call, name,
                       meant);
        lc_settings_log(settings, line);
    }
}
