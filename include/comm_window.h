/* Windows: device memory and signal slots that the kernels of a team reach directly. The calls that kernels make are in
 * comm_device.cuh. Without CUDA, creating one fails. */
#ifndef COMM_WINDOW_H
#define COMM_WINDOW_H

#include "comm.h"
#include "comm/window_layout.h"

enum { COMM_MAX_WINDOW_SLOTS = 1 << 16 };

typedef struct comm_window comm_window_t;

typedef struct {
    size_t size;
    /* The size of this rank's ghosts: the device memory that peers may write. It may differ between ranks. The memory
     * is zero at first. */
    size_t ghost_bytes;
    /* How many signal slots there are for each peer, and also how many barrier slots. A slot is one counter. The number
     * must be the same on all ranks, and the default is 1. */
    int slots;
    double timeout; /* seconds that a wait or barrier in a kernel lasts at most, up to 1e9; default 10 */
} comm_window_options_t;

#define COMM_WINDOW(...) ((comm_window_options_t){.size = sizeof(comm_window_options_t), __VA_ARGS__})
LC_ADDRESS_OF_LITERAL(comm_window_options_t)

/* Collective. Makes a window: device memory and signal slots on each rank of `team`, which the other ranks' kernels
 * reach directly. `team` is any communicator: see comm_team and comm_split. If a kernel on one of its ranks can't reach
 * the memory of another, all get COMM_ERR_UNSUPPORTED, with the two ranks and the reason. */
COMM_API int comm_window_create(comm_t *team, const comm_window_options_t *options, comm_window_t **window);

/* Frees a window. This rank's kernels that use it must have ended. The rank's device memory stays allocated until the
 * peers have freed the window too. */
COMM_API int comm_window_free(comm_window_t *window);

/* Gives the struct to pass by value to a kernel that uses the comm_device_* calls. */
COMM_API int comm_window_device(const comm_window_t *window, comm_device_window_t *device);

/* Returns the device pointer to pass to a kernel that uses the comm_scalar_* calls. */
COMM_API const void *comm_window_handle(const comm_window_t *window);

/* Returns this rank's ghosts, which are the device memory that peers may write. They are aligned to 256 bytes. */
COMM_API void *comm_window_ghosts(const comm_window_t *window);

/* Reports the first call on the window that failed in this rank's kernels since the last check. Call it once those
 * kernels have ended. It returns COMM_OK if none failed, and otherwise COMM_ERR_TIMEOUT or COMM_ERR_ARGUMENT, with the
 * call's peer and slot in comm_error(). */
COMM_API int comm_window_check(comm_window_t *window);

#endif
