#include "device/pointer.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

/* CU_POINTER_ATTRIBUTE_MEMORY_TYPE, and CU_MEMORYTYPE_DEVICE, which managed memory has too. */
enum { MEMORY_TYPE = 2, DEVICE_MEMORY = 2 };

typedef int (*query_t)(void *value, int attribute, unsigned long long pointer);

/* There if the program links the driver. */
int cuPointerGetAttribute(void *value, int attribute, unsigned long long pointer) __attribute__((weak));

static int without_driver(void *value, int attribute, unsigned long long pointer)
{
    (void)value, (void)attribute, (void)pointer;
    return 1;
}

static query_t find_query(void)
{
    if (cuPointerGetAttribute)
        return cuPointerGetAttribute;
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    void *address = driver ? dlsym(driver, "cuPointerGetAttribute") : NULL;
    query_t query = without_driver;
    if (address)
        memcpy(&query, &address, sizeof query);
    return query;
}

bool lc_is_device_pointer(const void *pointer)
{
    /* A fact about the host, which every thread would find the same. */
    static _Atomic(query_t) known;
    query_t query = atomic_load_explicit(&known, memory_order_acquire);
    if (!query)
        atomic_store_explicit(&known, query = find_query(), memory_order_release);
    /* Before CUDA has started the driver refuses, and there is no device memory either. */
    unsigned type = 0;
    return query != without_driver && query(&type, MEMORY_TYPE, (uintptr_t)pointer) == 0 && type == DEVICE_MEMORY;
}
