/* How much of the machine's processor time this process may use. Each call reads files, so ask once and keep it. */
#ifndef LC_CPUS_H
#define LC_CPUS_H

/* The CPU quota of this process's cgroup (v1 or v2) in whole cores, rounded up, or INT_MAX if it has none. The quotas
 * of the cgroups above it count too. All processes of a cgroup share its quota, and the kernel stops them all once
 * it is spent, so ranks that outnumber it must not spin. */
int lc_cpu_quota(void);

/* The same, from copies of /proc/self/cgroup and /proc/self/mountinfo. */
int lc_cpu_quota_from(const char *cgroup_file, const char *mountinfo_file);

/* The number of cores in this thread's affinity mask, or the quota if that is smaller. */
int lc_usable_cpus(void);

#endif
