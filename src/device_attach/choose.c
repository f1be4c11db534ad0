#include "device_attach/choose.h"

#include <ctype.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

/* Returns the device with the fewest ranks among those whose bit is set in `allowed`. loads[d] is the number of ranks
 * on device d. Returns -1 if every such device has `limit` ranks or more. */
static int emptiest(const int *loads, int devices, uint64_t allowed, int limit)
{
    int best = -1;
    for (int device = 0; device < devices; device++)
        if (allowed >> device & 1 && loads[device] < (best < 0 ? limit : loads[best]))
            best = device;
    return best;
}

int lc_choose_device(const uint64_t *near, int ranks, int rank, int devices)
{
    int loads[LC_MOST_DEVICES] = {0}, share = ranks > devices ? ranks / devices : 1, far_before = 0, device = -1;
    for (int r = 0; r < ranks; r++) {
        int nearest = emptiest(loads, devices, near[r], share);
        if (nearest >= 0 && r == rank)
            return nearest;
        if (nearest >= 0)
            loads[nearest]++;
        far_before += nearest < 0 && r < rank;
    }
    /* The ranks that found no room on a nearby GPU choose last, in rank order. Each takes the GPU with the fewest
     * ranks. */
    for (int i = 0; i <= far_before; i++)
        loads[device = emptiest(loads, devices, UINT64_MAX, ranks)]++;
    return device;
}

bool lc_runs_on_any_of(const char *mask)
{
    cpu_set_t mine;
    if (sched_getaffinity(0, sizeof mine, &mine) != 0)
        return false;
    int core = 0;
    for (size_t i = strlen(mask); i-- > 0;) {
        if (!isxdigit((unsigned char)mask[i]))
            continue;
        int digit = isdigit((unsigned char)mask[i]) ? mask[i] - '0' : tolower((unsigned char)mask[i]) - 'a' + 10;
        for (int bit = 0; bit < 4; bit++, core++)
            if (digit >> bit & 1 && CPU_ISSET(core, &mine))
                return true;
    }
    return false;
}

bool lc_runs_near(const char *pci_address)
{
    char path[96], mask[4096] = "";
    snprintf(path, sizeof path, "/sys/bus/pci/devices/%s/local_cpus", pci_address);
    for (char *letter = path; *letter; letter++) /* CUDA prints addresses in capitals, and Linux doesn't */
        *letter = (char)tolower((unsigned char)*letter);
    FILE *file = fopen(path, "re");
    bool known = file && fgets(mask, sizeof mask, file);
    if (file)
        (void)fclose(file);
    return known && lc_runs_on_any_of(mask);
}
