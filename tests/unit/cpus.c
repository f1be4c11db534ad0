/* Reading a CPU quota from cgroup trees that the tests lay out in a temporary directory. */
#include "base/cpus.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char directory[] = "/tmp/latcomm-cpus-XXXXXX";

static void make_tree(void)
{
    cr_assert(mkdtemp(directory) && chdir(directory) == 0);
    cr_assert(mkdir("mount", 0700) == 0 && mkdir("mount/job", 0700) == 0 && mkdir("mount/job/step", 0700) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_tree(void)
{
    nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int quota(void)
{
    return lc_cpu_quota_from("cgroup", "mountinfo");
}

TestSuite(cpus, .init = make_tree, .fini = remove_tree, .timeout = 60);

Test(cpus, the_smallest_quota_on_the_way_to_the_root_is_rounded_up)
{
    cr_assert_eq(quota(), INT_MAX);
    put("cgroup", "0::/job/step\n");
    put("mountinfo", "30 20 0:26 / mount rw shared:4 - cgroup2 cgroup2 rw\n");
    put("mount/job/step/cpu.max", "max 100000\n");
    cr_assert_eq(quota(), INT_MAX);
    put("mount/job/cpu.max", "250000 100000\n");
    cr_assert_eq(quota(), 3);
    put("mount/job/step/cpu.max", "200000 100000\n");
    cr_assert_eq(quota(), 2);
}

Test(cpus, a_container_mounts_only_its_own_part_of_version_1)
{
    put("cgroup", "5:cpuset:/pod/job/step\n4:cpu,cpuacct:/pod/job\n");
    put("mountinfo", "30 20 0:26 /pod mount rw - cgroup cgroup rw,cpu,cpuacct\n");
    put("mount/job/cpu.cfs_period_us", "100000\n");
    put("mount/job/cpu.cfs_quota_us", "-1\n");
    put("mount/job/step/cpu.cfs_period_us", "100000\n");
    put("mount/job/step/cpu.cfs_quota_us", "100000\n");
    cr_assert_eq(quota(), INT_MAX);
    put("mount/job/cpu.cfs_quota_us", "400000\n");
    cr_assert_eq(quota(), 4);
    put("cgroup", "4:cpu,cpuacct:/pod2/job\n");
    cr_assert_eq(quota(), INT_MAX);
}
