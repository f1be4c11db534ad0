/* Messages. A section of equally spaced blocks becomes a strided buffer. */
#include "binding.h"

typedef int declare_t(comm_t *, comm_buffer_t, int, int, comm_request_t **);
typedef int declare_displaced_t(comm_grid_t *, comm_buffer_t, const int *, int, comm_request_t **);

static int prepare(const char *call, comm_t *comm, const CFI_cdesc_t *buffer, lc_request_handle_t *request)
{
    lc_array_t array = lc_fortran_array(buffer);
    *request = (lc_request_handle_t){.comm = comm, .buffer = array.buffer};
    return lc_fortran_check_blocks(comm, call, "buffer", &array);
}

static int to_peer(const char *call, declare_t *declare, comm_t *comm, const CFI_cdesc_t *buffer, int peer, int tag,
                   lc_request_handle_t *request)
{
    COMM_TRY(prepare(call, comm, buffer, request));
    return declare(comm, request->buffer, peer, tag, &request->ptr);
}

static int displaced(const char *call, declare_displaced_t *declare, comm_grid_t *grid, const CFI_cdesc_t *buffer,
                     const CFI_cdesc_t *displacement, int tag, lc_request_handle_t *request)
{
    int steps[COMM_MAX_DIMS] = {0};
    COMM_TRY(prepare(call, comm_grid_comm(grid), buffer, request));
    COMM_TRY(lc_fortran_take_list(request->comm, call, "displacement", displacement, comm_grid_ndim(grid), steps));
    return declare(grid, request->buffer, steps, tag, &request->ptr);
}

static int rebind(const lc_request_handle_t *request, const CFI_cdesc_t *buffer)
{
    const char *call = "comm_request_rebind";
    lc_array_t array = lc_fortran_array(buffer);
    COMM_TRY(lc_fortran_check_blocks(request->comm, call, "buffer", &array));
    comm_buffer_t old = request->buffer, new = array.buffer;
    if (request->comm && (new.block != old.block || new.count != old.count || new.stride != old.stride))
        return lc_fortran_refuse(request->comm, call,
                                 "buffer has %zu blocks of %zu bytes, %td apart, but the message has %zu of %zu, %td "
                                 "apart",
                                 new.count, new.block, new.stride, old.count, old.block, old.stride);
    return comm_request_rebind(request->ptr, new.base);
}

void lc_fortran_declare_send(comm_t **comm, CFI_cdesc_t *buffer, int peer, int tag, lc_request_handle_t *request,
                             int *ierr)
{
    lc_fortran_finish(to_peer("comm_declare_send", comm_declare_send, *comm, buffer, peer, tag, request), ierr);
}

void lc_fortran_declare_recv(comm_t **comm, CFI_cdesc_t *buffer, int peer, int tag, lc_request_handle_t *request,
                             int *ierr)
{
    lc_fortran_finish(to_peer("comm_declare_recv", comm_declare_recv, *comm, buffer, peer, tag, request), ierr);
}

void lc_fortran_declare_send_displaced(comm_grid_t **grid, CFI_cdesc_t *buffer, CFI_cdesc_t *displacement, int tag,
                                       lc_request_handle_t *request, int *ierr)
{
    const char *call = "comm_declare_send_displaced";
    lc_fortran_finish(displaced(call, comm_declare_send_displaced, *grid, buffer, displacement, tag, request), ierr);
}

void lc_fortran_declare_recv_displaced(comm_grid_t **grid, CFI_cdesc_t *buffer, CFI_cdesc_t *displacement, int tag,
                                       lc_request_handle_t *request, int *ierr)
{
    const char *call = "comm_declare_recv_displaced";
    lc_fortran_finish(displaced(call, comm_declare_recv_displaced, *grid, buffer, displacement, tag, request), ierr);
}

void lc_fortran_request_rebind(lc_request_handle_t *request, CFI_cdesc_t *buffer, int *ierr)
{
    lc_fortran_finish(rebind(request, buffer), ierr);
}
