/* Devices, errors and the tests' controls. */
#include "private.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PROCESSORS = 8 };

pthread_mutex_t standin_lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local standin_counts_t standin_counted;
_Thread_local standin_machine_t standin_machine;

static int gpu_count, keys[MOST_GPUS];
static unsigned peers[MOST_GPUS];

static _Thread_local struct {
    bool started, has_context;
    int visible[MOST_GPUS], visible_count, current;
    cudaError_t last_error, planned_error;
    const char *failing;
    long skipped;
} self;

__attribute__((constructor)) static void make_gpus(void)
{
    const char *text = getenv("STANDIN_GPUS");
    gpu_count = text ? (int)strtol(text, NULL, 10) : 0;
    if (gpu_count > MOST_GPUS)
        standin_die("STANDIN_GPUS is over 8");
    for (int gpu = 0; gpu < gpu_count; gpu++)
        keys[gpu] = pkey_alloc(0, PKEY_DISABLE_ACCESS);
}

void standin_die(const char *why)
{
    fprintf(stderr, "CUDA stand-in: %s\n", why);
    abort();
}

void *standin_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        standin_die("out of memory");
    return memory;
}

void standin_restart_thread(const char *list)
{
    memset(&self, 0, sizeof self);
    self.started = true;
    list = list ? list : getenv("CUDA_VISIBLE_DEVICES");
    while (self.visible_count < gpu_count) {
        char *end = NULL;
        long gpu = list ? strtol(list, &end, 10) : self.visible_count;
        if ((list && end == list) || gpu < 0 || gpu >= gpu_count)
            break;
        self.visible[self.visible_count++] = (int)gpu;
        list = list ? end + (*end == ',') : NULL;
    }
}

bool standin_fail(const char *function, long skipped, cudaError_t error)
{
    bool outstanding = self.failing != NULL;
    self.failing = function;
    self.skipped = skipped;
    self.planned_error = error;
    return outstanding;
}

standin_counts_t standin_counts(void)
{
    return standin_counted;
}

void standin_set_machine(standin_machine_t machine)
{
    standin_machine = machine;
}

bool standin_guards_memory(void)
{
    return gpu_count > 0 && keys[gpu_count - 1] >= 0;
}

cudaError_t standin_enter(const char *function, call_kind_t kind)
{
    standin_counted.calls++;
    standin_counted.waits += kind == WAITS;
    if (gpu_count == 0) /* without the lock, which would hide the host code's races from the thread sanitizer */
        return cudaErrorNoDevice;
    pthread_mutex_lock(&standin_lock);
    if (!self.started)
        standin_restart_thread(NULL);
    if (standin_machine.old_driver)
        return cudaErrorInsufficientDriver;
    if (self.visible_count == 0)
        return cudaErrorNoDevice;
    if (self.failing && (!*self.failing || strcmp(self.failing, function) == 0) && self.skipped-- == 0) {
        self.failing = NULL;
        return self.planned_error;
    }
    return kind & UNSAFE_IN_CAPTURE ? standin_refuse_in_capture() : cudaSuccess;
}

cudaError_t standin_leave(cudaError_t error)
{
    if (gpu_count)
        pthread_mutex_unlock(&standin_lock);
    if (error && error != cudaErrorNotReady)
        self.last_error = error;
    return error;
}

int standin_gpu(void)
{
    self.has_context = true;
    return self.visible[self.current];
}

int standin_ordinal(int gpu)
{
    for (int ordinal = 0; ordinal < self.visible_count; ordinal++)
        if (self.visible[ordinal] == gpu)
            return ordinal;
    return -1;
}

int standin_key(int gpu)
{
    return keys[gpu];
}

unsigned standin_reach(int gpu)
{
    return 1U << gpu | peers[gpu];
}

void standin_permit(unsigned gpus)
{
    for (int gpu = 0; gpu < gpu_count; gpu++)
        if (keys[gpu] >= 0)
            pkey_set(keys[gpu], gpus >> gpu & 1 ? 0 : PKEY_DISABLE_ACCESS);
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = self.last_error;
    self.last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error)
{
#define NAME_CASE(name, value)                                                                                         \
    case name:                                                                                                         \
        return #name;
    switch (error) {
        STANDIN_ERRORS(NAME_CASE)
    }
    return "unrecognized error code";
}

const char *cudaGetErrorString(cudaError_t error)
{
    return cudaGetErrorName(error);
}

static cudaError_t check_device(int device)
{
    return device >= 0 && device < self.visible_count ? cudaSuccess : cudaErrorInvalidDevice;
}

static cudaError_t answer(int *result, int value)
{
    *result = value;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    return answer(version, gpu_count == 0 ? 0 : standin_machine.old_driver ? 11040 : CUDART_VERSION);
}

cudaError_t cudaGetDeviceCount(int *count)
{
    CALL(PLAIN, answer(count, self.visible_count));
}

cudaError_t cudaGetDevice(int *device)
{
    CALL(PLAIN, answer(device, self.current));
}

static cudaError_t set_device(int device)
{
    TRY(check_device(device));
    self.current = device;
    self.has_context = true;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    CALL(PLAIN, set_device(device));
}

static cudaError_t describe(struct cudaDeviceProp *properties, int device)
{
    TRY(check_device(device));
    *properties = (struct cudaDeviceProp){.name = "stand-in", .multiProcessorCount = PROCESSORS};
    memset(properties->uuid.bytes, 0xa0 + self.visible[device], sizeof properties->uuid.bytes);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    CALL(PLAIN, describe(properties, device));
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    int known = attribute == cudaDevAttrMultiProcessorCount ? PROCESSORS : standin_machine.pageable_access;
    CALL(PLAIN, check_device(device) ? cudaErrorInvalidDevice : answer(value, known));
}

cudaError_t cudaDeviceGetP2PAttribute(int *value, enum cudaDeviceP2PAttr attribute, int from, int to)
{
    (void)attribute;
    CALL(PLAIN, check_device(from) || check_device(to) || from == to ? cudaErrorInvalidDevice
                                                                     : answer(value, !standin_machine.pcie_peers));
}

/* No machine has this PCI domain, so these GPUs are near to no core. */
static cudaError_t name_slot(char *address, int capacity, int device)
{
    TRY(check_device(device));
    snprintf(address, (size_t)capacity, "FFFF:%02X:00.0", self.visible[device]);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *address, int capacity, int device)
{
    CALL(PLAIN, name_slot(address, capacity, device));
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    CALL(PLAIN, (*least = 0, answer(greatest, HIGHEST_PRIORITY)));
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
    CALL(PLAIN, check_device(device) || check_device(peer) ? cudaErrorInvalidDevice : answer(can, device != peer));
}

static cudaError_t enable_peer(int peer)
{
    TRY(peer == self.current ? cudaErrorInvalidDevice : check_device(peer));
    unsigned before = peers[standin_gpu()];
    peers[standin_gpu()] |= 1U << self.visible[peer];
    return peers[standin_gpu()] == before ? cudaErrorPeerAccessAlreadyEnabled : cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags)
{
    CALL(UNSAFE_IN_CAPTURE, flags ? cudaErrorInvalidValue : enable_peer(peer));
}

bool standin_has_context(void)
{
    return self.has_context;
}
