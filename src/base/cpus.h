/* Finds how much of the machine's processor time this process may use. Each call reads files, so callers should keep
 * the result. */
#ifndef LC_CPUS_H
#define LC_CPUS_H

/* Returns the CPU quota of this process's cgroup (v1 or v2) in whole cores, rounded up, or INT_MAX if it has none. If
 * an enclosing cgroup has a smaller quota, that one is returned. All processes of a cgroup share its quota, and the
 * kernel stops them all once it is spent. So ranks must not spin if there are more of them than the quota has cores. */
int lc_cpu_quota(void);

/* As lc_cpu_quota, but reads the two given files in place of /proc/self/cgroup and /proc/self/mountinfo. */
int lc_cpu_quota_from(const char *cgroup_file, const char *mountinfo_file);

/* Returns the number of cores in this thread's affinity mask, or lc_cpu_quota() if that is smaller. */
int lc_usable_cpus(void);

#endif
