/* Where a field's pages are asked for, on pretended NUMA nodes. The linker sends the library's calls here. */
#include "backends.h"
#include "traffic.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { NODES = 4, ANYWHERE = NODES, CORES_PER_NODE = 4, POPULATE_WRITE = 23, FIELD_BYTES = 16 * MIB };

static struct {
    bool pretending;
    unsigned cores; /* a bit for each */
    int policy, node;
    size_t bytes[NODES + 1], locked_bytes;
} machine;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names */
#define WRAP(type, name, parameters)                                                                                   \
    type __real_##name parameters;                                                                                     \
    type __wrap_##name parameters;                                                                                     \
    type __wrap_##name parameters

WRAP(FILE *, fopen, (const char *path, const char *mode))
{
    static char files[][2][24] = {{"node/has_cpu", "0-3\n"},
                                  {"node0/cpulist", "0-3\n"},
                                  {"node1/cpulist", "4,5,6-7\n"},
                                  {"node2/cpulist", "8-11\n"},
                                  {"node3/cpulist", "12-15\n"}};
    for (int i = 0; machine.pretending && i < COUNT_OF(files); i++)
        if (strstr(path, files[i][0]))
            return fmemopen(files[i][1], strlen(files[i][1]), "r");
    return __real_fopen(path, mode);
}

WRAP(int, sched_getaffinity, (pid_t thread, size_t bytes, cpu_set_t *cores))
{
    if (!machine.pretending)
        return __real_sched_getaffinity(thread, bytes, cores);
    CPU_ZERO_S(bytes, cores);
    for (size_t core = 0; core < NODES * CORES_PER_NODE; core++)
        if (machine.cores >> core & 1)
            CPU_SET_S(core, bytes, cores);
    return 0;
}

WRAP(long, syscall, (long number, ...))
{
    va_list list;
    va_start(list, number);
    long result = 0, given[6];
    if (number == SYS_get_mempolicy) {
        *va_arg(list, int *) = machine.policy;
    } else if (number == SYS_set_mempolicy) {
        machine.policy = va_arg(list, int);
        machine.node = machine.policy == MPOL_PREFERRED ? __builtin_ctzl(*va_arg(list, unsigned long *)) : ANYWHERE;
    } else {
        for (int i = 0; i < COUNT_OF(given); i++)
            given[i] = va_arg(list, long);
        result = __real_syscall(number, given[0], given[1], given[2], given[3], given[4], given[5]);
    }
    va_end(list);
    return result;
}

WRAP(int, madvise, (void *at, size_t bytes, int advice))
{
    if (advice != POPULATE_WRITE)
        return __real_madvise(at, bytes, advice);
    machine.bytes[machine.node] += bytes;
    return 0; /* so that the test means the same on kernels that lack this advice */
}

WRAP(int, fallocate, (int file, int mode, off_t offset, off_t bytes))
{
    machine.locked_bytes += mode ? 0 : (size_t)bytes;
    return __real_fallocate(file, mode, offset, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* `nodes` has a bit for each node that should get an equal share. */
static void check_shares(comm_t *comm, size_t bytes, unsigned cores, int policy, unsigned nodes)
{
    memset(&machine, 0, sizeof machine);
    machine.pretending = true;
    machine.cores = cores;
    machine.policy = policy;
    machine.node = ANYWHERE;
    void *field;
    OK(comm_memory_allocate(comm, bytes, &field));
    machine.pretending = false;
    size_t share = bytes / (size_t)__builtin_popcount(nodes);
    for (int node = 0; node <= ANYWHERE; node++)
        CHECK(nodes >> node & 1 ? machine.bytes[node] >= share && machine.bytes[node] <= share + 64 * KIB
                                : machine.bytes[node] == 0,
              "with cores %#x, node %d got %zu bytes", cores, node, machine.bytes[node]);
    CHECK(machine.policy == policy, "the thread's policy was left changed");
    CHECK(machine.locked_bytes == 0, "%zu bytes were allocated under the file's lock", machine.locked_bytes);
    OK(comm_memory_free(comm, field));
}

static int run_rank(comm_t *comm, void *arg)
{
    (void)arg;
    check_shares(comm, FIELD_BYTES, 0x00f0, MPOL_DEFAULT, 1U << ANYWHERE);
    check_shares(comm, FIELD_BYTES, 0x1080, MPOL_DEFAULT, 0xa);
    check_shares(comm, FIELD_BYTES, 0x1111, MPOL_DEFAULT, 0xf);
    check_shares(comm, MIB, 0x0ff0, MPOL_DEFAULT, 0x6);
    check_shares(comm, FIELD_BYTES, 0x0ff0, MPOL_BIND, 1U << ANYWHERE);
    check_shares(comm, FIELD_BYTES, 0xffff, MPOL_DEFAULT, comm_size(comm) < NODES ? 0xf : 1U << ANYWHERE);
    return COMM_OK;
}

static int run_process(int rank, void *arg)
{
    (void)rank;
    return comm_run(NULL, NULL, &COMM_OPTIONS(.backend = socket_backend(), .timeout = 30), run_rank, arg);
}

int main(void)
{
    return run_processes(2, run_process, NULL) || run_processes(NODES, run_process, NULL);
}
