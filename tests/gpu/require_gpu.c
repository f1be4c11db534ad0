#include "comm_cuda.h"
#include "conformance.h"

const char *conformance_obstacle(const comm_t *comm)
{
    for (int rank = 0; rank < comm_size(comm); rank++) {
        comm_cuda_device_t device;
        OK(comm_cuda_device(comm, rank, &device));
        if (device.ordinal < 0)
            return "there is no GPU";
    }
    return NULL;
}
