/* The functions that latcomm takes from the driver's library. Like the real ones, they make no context. */
#include "private.h"

enum { MEMORY_TYPE = 2, HOST_MEMORY = 1, DEVICE_MEMORY = 2 };

int cuPointerGetAttribute(void *value, int attribute, unsigned long long pointer);
int cuCtxGetCurrent(void **context);

int cuCtxGetCurrent(void **context)
{
    *context = standin_has_context() ? &standin_lock : NULL;
    return cudaSuccess;
}

int cuPointerGetAttribute(void *value, int attribute, unsigned long long pointer)
{
    enum cudaMemoryType type = cudaMemoryTypeUnregistered;
    pthread_mutex_lock(&standin_lock);
    standin_classify((const void *)(uintptr_t)pointer, 1, &type);
    pthread_mutex_unlock(&standin_lock);
    if (attribute != MEMORY_TYPE || type == cudaMemoryTypeUnregistered)
        return cudaErrorInvalidValue;
    *(unsigned *)value = type == cudaMemoryTypeHost ? HOST_MEMORY : DEVICE_MEMORY;
    return cudaSuccess;
}
