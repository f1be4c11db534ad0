/* Allocations and IPC. Device memory is a file in memory, so that another process can map it. */
#include "private.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, ALIGNMENT = 256, GARBAGE = 0xd7 };

typedef enum { DEVICE, POOLED, OPENED, MANAGED, PINNED, REGISTERED } origin_t;

/* The first page of a mapping. The allocation ends the mapping, and an inaccessible page follows. */
typedef struct {
    uint64_t serial;
    atomic_int openers;
} header_t;

typedef struct allocation {
    struct allocation *next;
    origin_t origin;
    char *base;
    size_t bytes;
    header_t *header;
    int file, gpu;
} allocation_t;

typedef struct {
    int process, file;
    uint64_t serial;
    size_t bytes;
} handle_t;

static allocation_t *allocations;
static uint64_t last_serial;
static size_t live_bytes;

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static size_t mapped_bytes(size_t bytes)
{
    return PAGE + round_up(bytes, PAGE) + PAGE;
}

static allocation_t *find(const void *pointer, size_t bytes)
{
    allocation_t *at = allocations;
    while (at &&
           ((uintptr_t)pointer >= (uintptr_t)at->base + at->bytes || (uintptr_t)pointer + bytes <= (uintptr_t)at->base))
        at = at->next;
    return at;
}

static allocation_t *add(allocation_t pattern)
{
    allocation_t *allocation = standin_allocate(sizeof *allocation);
    *allocation = pattern;
    allocation->next = allocations;
    allocation->gpu = standin_gpu();
    live_bytes += allocation->bytes;
    standin_counted.allocations++;
    return allocations = allocation;
}

/* Takes over `file`, which may be -1. */
static cudaError_t map(origin_t origin, size_t bytes, int file, void **pointer)
{
    char *start = mmap(NULL, mapped_bytes(bytes), PROT_READ | PROT_WRITE,
                       file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    if (start == MAP_FAILED) {
        close(file);
        return cudaErrorMemoryAllocation;
    }
    char *end = start + mapped_bytes(bytes) - PAGE;
    if (origin == OPENED && standin_machine.loses_ipc_writes &&
        mmap(start + PAGE, round_up(bytes, PAGE), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, PAGE) ==
            MAP_FAILED)
        standin_die("no private mapping for device memory");
    allocation_t *allocation =
        add((allocation_t){NULL, origin, end - round_up(bytes, ALIGNMENT), bytes, (void *)start, file, 0});
    if (origin != OPENED) {
        allocation->header->serial = ++last_serial;
        memset(allocation->base, GARBAGE, bytes);
    }
    mprotect(end, PAGE, PROT_NONE);
    if (origin <= OPENED && standin_guards_memory())
        pkey_mprotect(start + PAGE, round_up(bytes, PAGE), PROT_READ | PROT_WRITE, standin_key(allocation->gpu));
    *pointer = allocation->base;
    return cudaSuccess;
}

static cudaError_t allocate(origin_t origin, void **pointer, size_t bytes)
{
    *pointer = NULL;
    if (bytes == 0 || bytes > (size_t)1 << 33)
        return bytes ? cudaErrorMemoryAllocation : cudaSuccess;
    int file = origin == DEVICE ? memfd_create("device", MFD_CLOEXEC) : -1;
    if (origin == DEVICE && (file < 0 || ftruncate(file, (off_t)mapped_bytes(bytes)) != 0))
        standin_die("no file for device memory");
    return map(origin, bytes, file, pointer);
}

/* `origins` has a bit for each that the call accepts. */
static cudaError_t release(void *pointer, unsigned origins, cudaError_t otherwise)
{
    allocation_t *allocation = find(pointer, 1);
    if (!allocation || allocation->base != pointer || !(origins >> allocation->origin & 1))
        return pointer ? otherwise : cudaSuccess;
    standin_drain_gpu(allocation->gpu);
    if (allocation->origin == OPENED)
        atomic_fetch_sub(&allocation->header->openers, 1);
    else if (allocation->header && atomic_load(&allocation->header->openers))
        standin_die("memory was freed while another process had it open");
    if (allocation->header)
        munmap(allocation->header, mapped_bytes(allocation->bytes));
    if (allocation->file >= 0)
        close(allocation->file);
    allocation_t **place = &allocations;
    while (*place != allocation)
        place = &(*place)->next;
    *place = allocation->next;
    live_bytes -= allocation->bytes;
    free(allocation);
    return cudaSuccess;
}

size_t standin_live_bytes(void)
{
    pthread_mutex_lock(&standin_lock);
    size_t bytes = live_bytes;
    pthread_mutex_unlock(&standin_lock);
    return bytes;
}

cudaError_t cudaMalloc(void **pointer, size_t bytes)
{
    CALL(UNSAFE_IN_CAPTURE, allocate(DEVICE, pointer, bytes));
}

cudaError_t cudaMallocAsync(void **pointer, size_t bytes, cudaStream_t stream)
{
    (void)stream;
    CALL(PLAIN, allocate(POOLED, pointer, bytes));
}

cudaError_t cudaMallocManaged(void **pointer, size_t bytes, unsigned flags)
{
    CALL(UNSAFE_IN_CAPTURE, flags == cudaMemAttachGlobal ? allocate(MANAGED, pointer, bytes) : cudaErrorInvalidValue);
}

cudaError_t cudaHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    (void)flags;
    CALL(UNSAFE_IN_CAPTURE, allocate(PINNED, pointer, bytes));
}

cudaError_t cudaMallocHost(void **pointer, size_t bytes)
{
    CALL(UNSAFE_IN_CAPTURE, allocate(PINNED, pointer, bytes));
}

cudaError_t cudaFree(void *pointer)
{
    CALL(WAITS, release(pointer, 1U << DEVICE | 1U << POOLED | 1U << MANAGED, cudaErrorInvalidValue));
}

cudaError_t cudaFreeHost(void *pointer)
{
    CALL(WAITS, release(pointer, 1U << PINNED, cudaErrorInvalidValue));
}

static cudaError_t pin(void *pointer, size_t bytes)
{
    if (bytes == 0 || find(pointer, bytes))
        return bytes ? cudaErrorHostMemoryAlreadyRegistered : cudaErrorInvalidValue;
    add((allocation_t){.origin = REGISTERED, .base = pointer, .bytes = bytes, .file = -1});
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void *pointer, size_t bytes, unsigned flags)
{
    (void)flags;
    CALL(UNSAFE_IN_CAPTURE, pin(pointer, bytes));
}

cudaError_t cudaHostUnregister(void *pointer)
{
    CALL(WAITS, release(pointer, 1U << REGISTERED, cudaErrorHostMemoryNotRegistered));
}

cudaError_t standin_classify(const void *pointer, size_t bytes, enum cudaMemoryType *type)
{
    const allocation_t *allocation = find(pointer, bytes);
    *type = !allocation                     ? cudaMemoryTypeUnregistered
            : allocation->origin <= OPENED  ? cudaMemoryTypeDevice
            : allocation->origin == MANAGED ? cudaMemoryTypeManaged
                                            : cudaMemoryTypeHost;
    bool within = !allocation || ((const char *)pointer >= allocation->base &&
                                  (const char *)pointer + bytes <= allocation->base + allocation->bytes);
    return within ? cudaSuccess : cudaErrorInvalidValue;
}

static cudaError_t get_attributes(struct cudaPointerAttributes *attributes, const void *pointer)
{
    const allocation_t *allocation = find(pointer, 1);
    TRY(standin_classify(pointer, 1, &attributes->type));
    attributes->device = allocation ? standin_ordinal(allocation->gpu) : -2;
    attributes->devicePointer = allocation ? (void *)pointer : NULL;
    attributes->hostPointer = attributes->type == cudaMemoryTypeDevice ? NULL : (void *)pointer;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer)
{
    CALL(PLAIN, get_attributes(attributes, pointer));
}

static cudaError_t export_memory(cudaIpcMemHandle_t *handle, const void *pointer)
{
    const allocation_t *allocation = find(pointer, 1);
    if (!allocation || allocation->origin != DEVICE)
        return cudaErrorInvalidValue;
    handle_t contents = {getpid(), allocation->file, allocation->header->serial, allocation->bytes};
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &contents, sizeof contents);
    return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *pointer)
{
    CALL(UNSAFE_IN_CAPTURE, export_memory(handle, pointer));
}

static cudaError_t import_memory(void **pointer, const cudaIpcMemHandle_t *handle)
{
    handle_t contents;
    memcpy(&contents, handle, sizeof contents);
    if (contents.process == getpid())
        return cudaErrorDeviceUninitialized;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", contents.process, contents.file);
    uint64_t serial = 0;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0 || pread(file, &serial, sizeof serial, 0) != sizeof serial || serial != contents.serial) {
        close(file);
        return cudaErrorInvalidResourceHandle;
    }
    TRY(map(OPENED, contents.bytes, file, pointer));
    atomic_fetch_add(&allocations->header->openers, 1);
    return cudaSuccess;
}

cudaError_t cudaIpcOpenMemHandle(void **pointer, cudaIpcMemHandle_t handle, unsigned flags)
{
    CALL(UNSAFE_IN_CAPTURE,
         flags == cudaIpcMemLazyEnablePeerAccess ? import_memory(pointer, &handle) : cudaErrorInvalidValue);
}

cudaError_t cudaIpcCloseMemHandle(void *pointer)
{
    CALL(WAITS, release(pointer, 1U << OPENED, cudaErrorInvalidValue));
}
