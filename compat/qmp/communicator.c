/* Splitting and freeing communicators, and asking for node numbers. */
#include "layer.h"

#include <stdlib.h>

static QMP_comm_t newest;

QMP_comm_t lc_qmp_comm_wrap(const char *call, comm_t *inner, int color, int key, int colors)
{
    QMP_comm_t comm = malloc(sizeof *comm);
    if (!comm)
        lc_qmp_die(call, "out of memory");
    *comm = (struct QMP_comm_struct){.inner = inner,
                                     .native = lc_qmp_native_export(call, inner),
                                     .node = comm_rank(inner),
                                     .nodes = comm_size(inner),
                                     .color = color,
                                     .key = key,
                                     .colors = colors,
                                     .users = 1,
                                     .older = newest};
    return newest = comm;
}

/* Marks a communicator as freed by the program, and frees the MPI_Comm of QMP_get_mpi_comm. That can't be put off,
 * since MPI_Comm_free is collective. The rest of the communicator is freed when its last message or split has gone. */
static void close_to_program(QMP_comm_t comm)
{
    if (comm->is_closed)
        return;
    comm->is_closed = true;
    lc_qmp_native_free(comm->native);
    if (lc_qmp.by_default == comm)
        lc_qmp.by_default = NULL;
    if (lc_qmp.job == comm)
        lc_qmp.job = NULL;
    if (lc_qmp.allocated == comm)
        lc_qmp.allocated = NULL;
}

static void destroy(QMP_comm_t comm)
{
    QMP_comm_t *place = &newest;
    while (*place != comm)
        place = &(*place)->older;
    *place = comm->older;
    /* Freeing fails only at QMP's end, if a started message was never matched. comm_finalize then frees the message and
     * the communicator. */
    if (comm->inner != lc_qmp.root)
        (void)comm_free(comm->inner);
    free(comm->topology.dims);
    free(comm);
}

void lc_qmp_comm_release(QMP_comm_t comm)
{
    while (comm && --comm->users == 0) {
        QMP_comm_t parent = comm->parent;
        destroy(comm);
        comm = parent;
    }
}

void lc_qmp_comms_end(void)
{
    while (newest) {
        close_to_program(newest);
        destroy(newest);
    }
}

QMP_status_t QMP_comm_split(QMP_comm_t comm, int color, int key, QMP_comm_t *part)
{
    lc_qmp_given(__func__, comm);
    if (!part)
        lc_qmp_die(__func__, "the place for the result is NULL");
    lc_qmp_lock_together(__func__, comm);
    comm_t *inner = NULL;
    lc_qmp_check(__func__, comm_split(comm->inner, color < 0 ? COMM_NO_COLOR : color, key, &inner));
    int32_t colors = comm_rank(inner) == 0;
    lc_qmp_check(__func__, comm_allreduce(comm->inner, &colors, 1, COMM_INT32, COMM_SUM));
    *part = inner ? lc_qmp_comm_wrap(__func__, inner, color, key, colors) : NULL;
    if (*part) {
        (*part)->parent = comm;
        comm->users++;
    }
    lc_qmp_unlock();
    return QMP_SUCCESS;
}

QMP_status_t QMP_comm_free(QMP_comm_t comm)
{
    if (!comm || !lc_qmp.root)
        return QMP_SUCCESS;
    close_to_program(comm); /* without the lock, since MPI may wait here for other nodes */
    lc_qmp_lock();
    lc_qmp_comm_release(comm);
    lc_qmp_unlock();
    return QMP_SUCCESS;
}

QMP_comm_t QMP_comm_get_allocated(void)
{
    return lc_qmp.allocated;
}

QMP_comm_t QMP_comm_get_job(void)
{
    return lc_qmp.job;
}

QMP_comm_t QMP_comm_get_default(void)
{
    return lc_qmp.by_default;
}

QMP_status_t QMP_comm_set_allocated(QMP_comm_t comm)
{
    lc_qmp.allocated = lc_qmp_given(__func__, comm);
    return QMP_SUCCESS;
}

QMP_status_t QMP_comm_set_job(QMP_comm_t comm)
{
    lc_qmp.job = lc_qmp_given(__func__, comm);
    return QMP_SUCCESS;
}

QMP_status_t QMP_comm_set_default(QMP_comm_t comm)
{
    lc_qmp.by_default = lc_qmp_given(__func__, comm);
    return QMP_SUCCESS;
}

int QMP_comm_get_color(QMP_comm_t comm)
{
    return lc_qmp_given(__func__, comm)->color;
}

int QMP_comm_get_key(QMP_comm_t comm)
{
    return lc_qmp_given(__func__, comm)->key;
}

int QMP_comm_get_number_of_colors(QMP_comm_t comm)
{
    return lc_qmp_given(__func__, comm)->colors;
}

QMP_status_t QMP_get_mpi_comm(QMP_comm_t comm, void **native)
{
    if (!native)
        return lc_qmp_refuse(QMP_INVALID_ARG, __func__, "the place for the result is NULL");
    *native = lc_qmp_given(__func__, comm)->native;
    return *native ? QMP_SUCCESS : QMP_NOTSUPPORTED;
}

QMP_status_t QMP_get_hidden_comm(QMP_comm_t comm, void **native)
{
    return QMP_get_mpi_comm(comm, native);
}

int QMP_comm_get_node_number(QMP_comm_t comm)
{
    return lc_qmp_given(__func__, comm)->node;
}

int QMP_comm_get_number_of_nodes(QMP_comm_t comm)
{
    return lc_qmp_given(__func__, comm)->nodes;
}

QMP_bool_t QMP_comm_is_primary_node(QMP_comm_t comm)
{
    return lc_qmp_given(__func__, comm)->node == 0;
}

int QMP_get_node_number(void)
{
    return lc_qmp_given(__func__, lc_qmp.by_default)->node;
}

int QMP_get_number_of_nodes(void)
{
    return lc_qmp_given(__func__, lc_qmp.by_default)->nodes;
}

QMP_bool_t QMP_is_primary_node(void)
{
    return QMP_get_node_number() == 0;
}
