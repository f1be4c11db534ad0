/* An adder's state, which device_reduce also needs in order to reduce it across ranks. */
#ifndef LC_ADDER_CUDA_H
#define LC_ADDER_CUDA_H

#include "comm_cuda_exact.h"
#include "device/gpu.h"
#include "exact/adder_kernel.h"

struct comm_cuda_exact {
    lc_handle_t handle;
    cudaStream_t stream;
    cudaEvent_t last_use;
    lc_adder_state_t *state;
    lc_adder_total_t *copy; /* of the total, in pinned memory */
    bool holds_terms;       /* terms were added outside a graph since it was last emptied */
    bool in_graph;          /* a graph may add to it or empty it, without the host's knowing */
    bool spoiled;           /* a failure lost terms */
    int requests;           /* the number of reductions that use it */
};

/* Refuses NULL, and an adder that has lost terms. */
int lc_adder_check(const comm_cuda_exact_t *adder, const char *call);

#endif
