/* An adder's state. It is in a header because device_reduce/ also needs it, to sum adders across ranks. */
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
    lc_adder_total_t *copy; /* a copy of `state->total` in pinned host memory, which the kernel writes */
    bool holds_terms;       /* terms were added outside a CUDA graph since the adder was last emptied */
    bool in_graph;          /* a CUDA graph may add to the adder or empty it, without the host's knowing */
    bool spoiled;           /* a call failed while adding terms, so the total can't be trusted */
    int requests;           /* the number of declared allreduces that use the adder */
};

/* Returns an error if `adder` is NULL, or has lost terms in an earlier failure. */
int lc_adder_check(const comm_cuda_exact_t *adder, const char *call);

#endif
