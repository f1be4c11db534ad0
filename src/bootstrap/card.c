/* Fills in a rank's card: what the rank can find out by itself about its machine, its process and its cores. */
#include "base/cpus.h"
#include "base/hash.h"
#include "bootstrap/hosts.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Returns a hash that identifies the running kernel, or 0 if that is unknown. */
static uint64_t boot_identity(void)
{
    char boot_id[64] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    bool known = file && fgets(boot_id, sizeof boot_id, file);
    if (file)
        (void)fclose(file);
    return known ? lc_hash_text(0, boot_id, strlen(boot_id)) : 0;
}

static void describe_process(lc_card_t *card)
{
    struct stat shm, pids;
    uint64_t boot = boot_identity();
    card->machine = boot ? boot : lc_hash_text(0, card->name, strlen(card->name));
    card->pid = getpid();
    if (boot && stat("/proc/self/ns/pid", &pids) == 0)
        card->pid_namespace = lc_hash_value(boot, pids.st_ino);
    card->likely_host = lc_hash_value(lc_hash_text(card->machine, card->name, strlen(card->name)),
                                      stat("/dev/shm", &shm) == 0 ? shm.st_dev : 0);
}

static void describe_cpus(lc_card_t *card)
{
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) != 0)
        memset(&mask, 0xff, sizeof mask);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET((size_t)cpu, &mask))
            continue;
        if (!card->cpus++)
            card->first_cpu = (uint16_t)cpu;
        card->last_cpu = (uint16_t)cpu;
    }
    int quota = lc_cpu_quota();
    card->cpu_quota = (uint16_t)(quota < UINT16_MAX ? quota : UINT16_MAX);
}

int lc_card_fill(const comm_t *root, const char *call, lc_card_t *card)
{
    *card = (lc_card_t){.rack = lc_settings(root)->rack, .span = lc_segment_affordable_span()};
    if (gethostname(card->name, sizeof card->name - 1) != 0)
        return lc_fail(root, COMM_ERR_SYSTEM, call, "can't get the host name: %s", strerror(errno));
    if (!lc_has_thread_ranks(root))
        describe_process(card);
    card->host = card->likely_host = lc_hash_value(card->likely_host, (uint64_t)root->family->hosts.pretended);
    describe_cpus(card);
    return COMM_OK;
}
