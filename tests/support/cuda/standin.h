/* Controls of the stand-in CUDA runtime. It has STANDIN_GPUS devices (none by default, at most 8), of which
 * CUDA_VISIBLE_DEVICES picks some. It is strict where CUDA's documentation is:
 *  - Each stream is a thread. Its work is delayed at random, from the seed STANDIN_SEED. The legacy stream and blocking
 *    streams wait for each other.
 *  - A GPU's streams share 8 hardware queues, or CUDA_DEVICE_MAX_CONNECTIONS of them. Work in one queue starts in the
 *    order of its submission, so work that can't start yet holds up other streams.
 *  - Device memory starts as garbage. The host faults on it, and so does a kernel of another device without peer
 *    access, if the processor has protection keys.
 *  - Freeing, and the first launch of a kernel that wasn't loaded, wait for all of the device's work.
 *  - A copy from pageable memory, or on the device, may return before it has happened.
 *  - An IPC handle names the start of an allocation from cudaMalloc, works in other processes only, and dies with the
 *    allocation. Freeing memory that another process has open aborts.
 *  - Calls that a capture forbids fail and spoil it, and a capture must join the streams that it forked. No thread may
 *    synchronise a device while any of its streams is being captured.
 * A graph runs its nodes one after another, in the order of their capture. */
#ifndef STANDIN_H
#define STANDIN_H

#include "cuda_runtime_api.h"

#include <stdbool.h>

/* These act on the calling thread alone, since ranks may be threads. */

/* After `skipped` more calls of this function, or of any if it is "", one fails with `error`. NULL cancels that.
 * Returns whether the failure asked for before has yet to happen. */
bool standin_fail(const char *function, long skipped, cudaError_t error);

typedef struct {
    long launches;        /* of kernels */
    long urgent_launches; /* those on a stream of the highest priority */
    long urgent_blocks;   /* the thread blocks of those */
    long kernel_loads;    /* requests to load a kernel */
    long legacy_uses;     /* calls that name the legacy default stream */
    long copies, pageable_copies;
    long launches_at_download; /* the value of `launches` at the latest copy from the device to the host */
    long waits;                /* calls that wait for the device or ask whether it has finished */
    long allocations, calls;
} standin_counts_t;

standin_counts_t standin_counts(void);

/* Machines other than the default one, which has a new driver, NVLink and no access to pageable memory. */
typedef struct {
    bool old_driver;       /* the runtime refuses every call */
    bool pageable_access;  /* kernels can use memory from malloc, as on GH200 */
    bool pcie_peers;       /* there are no native atomics between GPUs */
    bool loses_ipc_writes; /* what kernels write to another process's memory never arrives, as behind a bad IOMMU */
    int nccl_start_milliseconds; /* of ncclCommInitRank, and of the first group; set it on rank 0 */
} standin_machine_t;

void standin_set_machine(standin_machine_t machine);

/* As if the thread were new, and CUDA_VISIBLE_DEVICES were `list`. NULL gives the variable back its say. */
void standin_restart_thread(const char *list);

/* Device, pinned, registered and opened memory that the process holds. */
size_t standin_live_bytes(void);

bool standin_guards_memory(void);

#endif
