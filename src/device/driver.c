#include "device/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

/* The values of CUDA's CU_POINTER_ATTRIBUTE_MEMORY_TYPE and CU_MEMORYTYPE_DEVICE. The driver reports the latter for
 * managed memory too. */
enum { MEMORY_TYPE = 2, DEVICE_MEMORY = 2 };

int cuPointerGetAttribute(void *value, int attribute, unsigned long long pointer) __attribute__((weak));
int cuCtxGetCurrent(void **context) __attribute__((weak));

#define FIND(name) ((__typeof__(&name))lc_find_function((lc_function_t)name, "libcuda.so.1", #name))

lc_function_t lc_find_function(lc_function_t linked, const char *library, const char *name)
{
    if (linked)
        return linked;
    void *handle = dlopen(library, RTLD_LAZY), *address = handle ? dlsym(handle, name) : NULL;
    lc_function_t found = NULL;
    memcpy(&found, &address, sizeof found);
    return found;
}

static int without_driver(void *value, int attribute, unsigned long long pointer)
{
    (void)value, (void)attribute, (void)pointer;
    return 1;
}

bool comm_cuda_is_device_memory(const void *pointer)
{
    typedef __typeof__(&cuPointerGetAttribute) query_t;
    /* The driver's function, once it has been looked up. It is the same for the whole process, so it doesn't matter
     * which thread stores it. */
    static _Atomic(query_t) known;
    query_t query = atomic_load_explicit(&known, memory_order_acquire);
    if (!query) {
        query = FIND(cuPointerGetAttribute);
        query = query ? query : without_driver;
        atomic_store_explicit(&known, query, memory_order_release);
    }
    /* The driver refuses the query until CUDA has been initialised, but no device memory exists before that. */
    unsigned type = 0;
    return query != without_driver && query(&type, MEMORY_TYPE, (uintptr_t)pointer) == 0 && type == DEVICE_MEMORY;
}

bool lc_thread_has_context(void)
{
    __typeof__(&cuCtxGetCurrent) get_current = FIND(cuCtxGetCurrent);
    void *context = NULL;
    return get_current && get_current(&context) == 0 && context;
}
