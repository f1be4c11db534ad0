#include "base/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* Whether `word` is an item of a comma-separated list. */
static bool lists(const char *list, const char *word)
{
    for (size_t length = 0; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

/* Reads up to two numbers from a file of one line. A number that is missing, or is a word such as "max", reads as 0. */
static void read_numbers(const char *directory, const char *name, long long numbers[2])
{
    char path[PATH_MAX], line[64] = "", *rest = NULL;
    FILE *file = snprintf(path, sizeof path, "%s/%s", directory, name) < PATH_MAX ? fopen(path, "re") : NULL;
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        (void)fclose(file);
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int quota_of_one_cgroup(const char *directory, bool v2)
{
    long long numbers[2];
    read_numbers(directory, v2 ? "cpu.max" : "cpu.cfs_quota_us", numbers);
    long long quota = numbers[0];
    if (!v2)
        read_numbers(directory, "cpu.cfs_period_us", numbers);
    long long period = numbers[v2];
    return quota > 0 && period > 0 && quota / period < INT_MAX ? (int)((quota - 1) / period + 1) : INT_MAX;
}

/* Returns the smallest quota among `cgroup` and its ancestors up to `root`. `root` is the cgroup that is mounted at the
 * directory `mount`. */
static int quota_under_mount(const char *mount, const char *root, const char *cgroup, bool v2)
{
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    char path[PATH_MAX];
    if (strncmp(cgroup, root, hidden) != 0 || (cgroup[hidden] && cgroup[hidden] != '/') ||
        snprintf(path, sizeof path, "%s%s", mount, cgroup + hidden) >= PATH_MAX)
        return INT_MAX;
    int quota = INT_MAX;
    for (char *end = strchr(path, '\0'); end; end = strrchr(path + strlen(mount), '/')) {
        *end = '\0';
        quota = smaller(quota, quota_of_one_cgroup(path, v2));
    }
    return quota;
}

/* Finds where the cgroup hierarchy that limits CPU time is mounted, and returns the quota of `cgroup` in it. A line of
 * mountinfo is "ID PARENT DEVICE ROOT MOUNT ... - TYPE SOURCE OPTIONS". */
static int quota_of_hierarchy(const char *mountinfo_file, const char *cgroup, bool v2)
{
    FILE *file = fopen(mountinfo_file, "re");
    if (!file)
        return INT_MAX;
    int quota = INT_MAX;
    char *line = NULL, root[1024], mount[1024], type[16], options[256];
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        const char *dash = strstr(line, " - ");
        if (dash && sscanf(dash, " - %15s %*s %255s", type, options) == 2 &&
            (v2 ? strcmp(type, "cgroup2") == 0 : strcmp(type, "cgroup") == 0 && lists(options, "cpu")) &&
            sscanf(line, "%*s %*s %*s %1023s %1023s", root, mount) == 2)
            quota = smaller(quota, quota_under_mount(mount, root, cgroup, v2));
    }
    free(line);
    (void)fclose(file);
    return quota;
}

/* A line of the cgroup file is "ID:CONTROLLERS:PATH". In the line for cgroup v2, CONTROLLERS is empty. */
int lc_cpu_quota_from(const char *cgroup_file, const char *mountinfo_file)
{
    FILE *file = fopen(cgroup_file, "re");
    if (!file)
        return INT_MAX;
    int quota = INT_MAX;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *cgroup = strsep(&rest, "\n");
        if (cgroup && (!*controllers || lists(controllers, "cpu")))
            quota = smaller(quota, quota_of_hierarchy(mountinfo_file, cgroup, !*controllers));
    }
    free(line);
    (void)fclose(file);
    return quota;
}

int lc_cpu_quota(void)
{
    return lc_cpu_quota_from("/proc/self/cgroup", "/proc/self/mountinfo");
}

int lc_usable_cpus(void)
{
    cpu_set_t mask[8]; /* a single cpu_set_t holds only 1,024 cores */
    long cores =
        sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : sysconf(_SC_NPROCESSORS_ONLN);
    return smaller(cores > 0 ? (int)cores : 1, lc_cpu_quota());
}
