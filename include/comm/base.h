/* Conventions, errors and the types that every part of latcomm shares.
 *
 * Status.     A call that can fail returns COMM_OK or a negative comm_status_t, and comm_error() then says why.
 * Collective. Every rank of the communicator makes a call that is marked collective, and all make them in the same
 *             order. If a collective call that makes a handle fails on one rank, it fails on all. A call that isn't
 *             marked collective is local.
 * Options.    A struct that you fill starts with its own size, and zero in any other member means the default. In C,
 *             write &COMM_GRID(.ndim = 4). In C++, see literals.h and options.hpp.
 * Results.    A struct that the library fills needs no initialising. Its `reserved` is room for later members.
 * Lifetimes.  Options, strings and arrays of numbers or handles are read only in the call that takes them. The library
 *             keeps the pointers to callbacks, to their arguments and to a backend. Each header says how long buffers
 *             and fields are in use. A pointer that a getter returns is valid as long as its handle, unless the getter
 *             says otherwise.
 * Handles.    Free a handle before the one that it was made from. Freeing is local, and freeing NULL does nothing.
 * Getters.    A call that returns a value rather than a status returns -1, false or NULL for a NULL handle.
 * Memory.     In a build with CUDA, buffers and fields may be device or managed memory: see comm_cuda.h.
 * Threads.    A communicator, its splits and teams, and all their handles are one family, which one thread at a time
 *             may use. Different families may be used from different threads at once: see comm_clone. To let
 *             several threads share one call's copying, see threads.h.
 * Inline.     The library also exports each inline function, for other languages.
 * Names.      Those that start with lc_ or LC_ are private. docs/compatibility.md says what later versions keep. */
#ifndef COMM_BASE_H
#define COMM_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define COMM_API extern "C" __attribute__((visibility("default")))
#else
#define COMM_API __attribute__((visibility("default")))
#endif

#define COMM_VERSION_MAJOR 0
#define COMM_VERSION_MINOR 2
#define COMM_VERSION_PATCH 0

/* The version of these headers, for use in #if: 1.2.3 is 10203. */
#define COMM_VERSION (COMM_VERSION_MAJOR * 10000 + COMM_VERSION_MINOR * 100 + COMM_VERSION_PATCH)

/* Returns the COMM_VERSION of the library that is running. */
COMM_API int comm_version(void);

enum {
    COMM_MAX_DIMS = 6,
    /* Stands for a rank that doesn't exist, such as a neighbour beyond an open (not periodic) edge of the grid, or a
     * rank that isn't a member of a team. */
    COMM_NO_RANK = -1
};

typedef struct comm comm_t;
typedef struct comm_request comm_request_t;
typedef struct comm_backend comm_backend_t;

typedef enum {
    COMM_OK = 0,
    COMM_ERR_ARGUMENT = -1,     /* a bad argument; nothing was sent */
    COMM_ERR_STATE = -2,        /* the handle can't do this now, and is unchanged */
    COMM_ERR_SETTING = -3,      /* a bad COMM_* variable */
    COMM_ERR_MEMORY = -4,       /* an allocation failed */
    COMM_ERR_LENGTH = -5,       /* a send and its receive differ in size */
    COMM_ERR_MISMATCH = -6,     /* ranks disagree about a collective call or a setting */
    COMM_ERR_PEER = -7,         /* a rank that this one waits for has ended */
    COMM_ERR_TIMEOUT = -8,      /* a wait outlasted comm_options_t.timeout */
    COMM_ERR_DEADLOCK = -9,     /* all thread ranks wait for one another */
    COMM_ERR_CORRUPT = -10,     /* checking mode found changed or repeated data */
    COMM_ERR_UNSUPPORTED = -11, /* this build or backend can't do it */
    COMM_ERR_BACKEND = -12,     /* MPI or QMP reported an error */
    COMM_ERR_SYSTEM = -13,      /* a system call failed */
    COMM_ERR_DEVICE = -14,      /* CUDA reported an error */
    COMM_ERR_IN_USE = -15,      /* an operation was abandoned, but its buffers may still be read or written */
    COMM_ERR_INTERRUPTED = -16  /* the hook given to comm_set_interrupt_hook ended a wait */
} comm_status_t;

/* Returns the error message of this thread's latest failed call: a sentence that names the call, the rank and the
 * values. The text stays until the thread's next failure. */
COMM_API const char *comm_error(void);

/* Sets the message that comm_error() returns, formatted as by printf, and returns `status`. Use it in the functions of
 * a backend, or to report a failure of your own from the function that comm_run calls. */
COMM_API __attribute__((format(printf, 2, 3))) int comm_fail(int status, const char *format, ...);

/* As comm_fail, but takes finished text, for languages that can't call a variadic function. */
COMM_API int comm_fail_text(int status, const char *text);

/* Evaluates `call`. If its status isn't COMM_OK, the enclosing function returns that status. */
#define COMM_TRY(call)                                                                                                 \
    do {                                                                                                               \
        int comm_try_status = (call);                                                                                  \
        if (comm_try_status != COMM_OK)                                                                                \
            return comm_try_status;                                                                                    \
    } while (0)

/* Describes a message's memory: `count` blocks of `block` bytes, whose starts lie `stride` bytes apart. The first block
 * starts at `base`. The stride may be negative. */
typedef struct {
    void *base;
    size_t block;
    size_t count;
    ptrdiff_t stride;
} comm_buffer_t;

COMM_API inline comm_buffer_t comm_strided(const void *base, size_t block, size_t count, ptrdiff_t stride)
{
    comm_buffer_t buffer = {(void *)base, block, count, stride};
    return buffer;
}

COMM_API inline comm_buffer_t comm_contiguous(const void *base, size_t bytes)
{
    return comm_strided(base, bytes, 1, 0);
}

typedef enum {
    COMM_ROUTE_NONE,    /* nothing moves, since there is no peer, as beyond an open edge */
    COMM_ROUTE_SELF,    /* a copy within the rank */
    COMM_ROUTE_SHM,     /* shared memory */
    COMM_ROUTE_BACKEND, /* MPI, QMP or the thread ranks' mailboxes */
    /* For device memory: */
    COMM_ROUTE_DEVICE,    /* a kernel writes to the GPU of a rank in this process */
    COMM_ROUTE_IPC,       /* a kernel writes to the GPU of another process on this host, through CUDA IPC */
    COMM_ROUTE_GPU_AWARE, /* a GPU-aware MPI gets the device pointer */
    COMM_ROUTE_STAGED,    /* copied to pinned host memory, and sent on through shared memory or the backend */
    /* NCCL, if COMM_NCCL or the `nccl` option allows it. */
    COMM_ROUTE_NCCL
} comm_route_kind_t;

/* How bytes reach a peer. Both ends report the same route, unless a buffer is device memory or is from
 * comm_memory_allocate, when their reports may differ. */
typedef struct {
    comm_route_kind_t kind;
    const char *reason; /* why no faster route is used, or ""; valid as long as the communicator */
} comm_route_t;

/* Returns the route's name: "none", "self", "shm", "backend", "device", "ipc", "gpu-aware", "staged" or "nccl". */
COMM_API const char *comm_route_name(comm_route_kind_t kind);

#endif
