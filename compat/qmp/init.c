/* Starting and ending, and the three communicators that a program begins with. */
#include "allocator.h"

#include <stdlib.h>
#include <string.h>

#define CALL "QMP_init_msg_passing"

lc_qmp_state_t lc_qmp = {.lock.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Returns the options with which libqmp starts latcomm. The GPU is taken on demand, since a program chooses its device
 * only after QMP has started.
 *
 * COMM_QMP_PLAIN=1 turns off shared memory, checking, loopback, statistics and recording here. It is for a program that
 * runs its own copy of latcomm, with the qmp backend, on top of this library. The COMM_* variables for those features
 * are then meant for that copy alone. */
static comm_options_t options_for_layer(bool threaded)
{
    comm_options_t options = COMM_OPTIONS(.multithreaded = threaded, .gpu_on_demand = COMM_ON);
    const char *plain = getenv("COMM_QMP_PLAIN");
    if (!plain || !*plain || strcmp(plain, "0") == 0)
        return options;
    if (strcmp(plain, "1") != 0)
        lc_qmp_die(CALL, "COMM_QMP_PLAIN is \"%s\"; expected 1 or 0", plain);
    options.shm = options.verify = options.loopback = options.stats = COMM_OFF;
    options.trace = "";
    return options;
}

static void open_allocated(lc_qmp_list_t ranks, bool threaded)
{
    int limit = ranks.count ? ranks.values[0] : 0;
    if (ranks.count && (ranks.count > 1 || limit < 1 || limit > lc_qmp.nodes))
        lc_qmp_die(CALL, "-qmp-nmpi needs one number from 1 to %d", lc_qmp.nodes);
    lc_qmp.root = lc_qmp_native_open(options_for_layer(threaded), limit);
    if (!lc_qmp.root) {
        lc_qmp_native_end();
        exit(0);
    }
    lc_qmp.nodes = comm_size(lc_qmp.root);
    lc_qmp.allocated = lc_qmp_comm_wrap(CALL, lc_qmp.root, 0, lc_qmp.node, 1);
}

static void declare_from_flags(QMP_comm_t comm, const int *dims, int ndim, lc_qmp_list_t map)
{
    if (QMP_comm_declare_logical_topology_map(comm, dims, ndim, map.values, map.count) != QMP_SUCCESS)
        lc_qmp_die(CALL, "-qmp-geom and -qmp-alloc-map don't describe %d nodes", comm->nodes);
}

/* Makes the communicator of this node's job. -qmp-job cuts the grid of -qmp-geom into equal boxes, one for each job,
 * which are numbered with x running fastest. Without -qmp-geom, the nodes count as one row. */
static void open_job(const lc_qmp_flags_t *flags)
{
    const lc_qmp_topology_t row = {.ndim = 1, .dims = &lc_qmp.nodes, .coords = &lc_qmp.node};
    const lc_qmp_topology_t *whole = lc_qmp.is_mesh ? &lc_qmp.allocated->topology : &row;
    int ndim = flags->jobs.count, job = 0, *dims = flags->jobs.values;
    if (ndim && ndim != whole->ndim)
        lc_qmp_die(CALL, "-qmp-job has %d numbers, but needs one for each of -qmp-geom, or else just one", ndim);
    for (int axis = ndim - 1; axis >= 0; axis--) {
        int jobs = dims[axis];
        if (jobs < 1 || whole->dims[axis] % jobs)
            lc_qmp_die(CALL, "-qmp-job asks for %d jobs along axis %d, which has %d nodes", jobs, axis,
                       whole->dims[axis]);
        dims[axis] = whole->dims[axis] / jobs;
        job = job * jobs + whole->coords[axis] / dims[axis];
    }
    QMP_comm_split(lc_qmp.allocated, job, 0, &lc_qmp.job);
    if (ndim && lc_qmp.is_mesh)
        declare_from_flags(lc_qmp.job, dims, ndim, flags->allocated_map);
}

QMP_status_t QMP_init_msg_passing(int *argc, char ***argv, QMP_thread_level_t required, QMP_thread_level_t *provided)
{
    if (lc_qmp.root)
        lc_qmp_die(CALL, "QMP is already initialized");
    if ((unsigned)required > QMP_THREAD_MULTIPLE)
        lc_qmp_die(CALL, "%d is not a thread level", (int)required);
    lc_qmp_main_thread = lc_qmp_this_thread();
    QMP_thread_level_t level = lc_qmp_native_start(argc, argv, required);
    /* A program that didn't ask for QMP_THREAD_MULTIPLE needn't pay for the locking. */
    if (level == QMP_THREAD_MULTIPLE && required != level)
        level = QMP_THREAD_SERIALIZED;
    if (provided)
        *provided = level;

    lc_qmp_flags_t flags = lc_qmp_flags_take(argc, argv ? *argv : NULL);
    open_allocated(flags.ranks, level == QMP_THREAD_MULTIPLE);
    lc_qmp.is_mesh = flags.geometry.count > 0;
    if (lc_qmp.is_mesh)
        declare_from_flags(lc_qmp.allocated, flags.geometry.values, flags.geometry.count, flags.allocated_map);
    open_job(&flags);
    QMP_comm_split(lc_qmp.job, 0, 0, &lc_qmp.by_default);
    if (level == QMP_THREAD_MULTIPLE)
        lc_qmp_threads_start();
    lc_qmp_allocator_start();
    lc_qmp.logical_map = flags.logical_map;
    free(flags.geometry.values);
    free(flags.allocated_map.values);
    free(flags.jobs.values);
    free(flags.ranks.values);
    return QMP_SUCCESS;
}

QMP_bool_t QMP_is_initialized(void)
{
    return lc_qmp.root != NULL;
}

void QMP_finalize_msg_passing(void)
{
    if (!lc_qmp.root)
        return;
    lc_qmp.threaded = false; /* no other thread may be in QMP any more */
    lc_qmp_messages_end();
    lc_qmp_allocator_end();
    lc_qmp_comms_end();
    lc_qmp_layout_end();
    lc_qmp_check(__func__, comm_finalize(lc_qmp.root));
    lc_qmp.root = NULL;
    free(lc_qmp.logical_map.values);
    lc_qmp.logical_map = (lc_qmp_list_t){0};
    lc_qmp_native_end();
}

QMP_ictype_t QMP_get_msg_passing_type(void)
{
    return lc_qmp.is_mesh ? QMP_MESH : QMP_SWITCH;
}

int QMP_get_allocated_number_of_dimensions(void)
{
    return QMP_comm_get_logical_number_of_dimensions(lc_qmp.allocated);
}

const int *QMP_get_allocated_dimensions(void)
{
    return QMP_comm_get_logical_dimensions(lc_qmp.allocated);
}

const int *QMP_get_allocated_coordinates(void)
{
    return lc_qmp_given(__func__, lc_qmp.allocated)->topology.coords;
}

int QMP_get_job_number(void)
{
    return QMP_comm_get_color(lc_qmp.job);
}

int QMP_get_number_of_jobs(void)
{
    return QMP_comm_get_number_of_colors(lc_qmp.job);
}

int QMP_get_number_of_job_geometry_dimensions(void)
{
    return QMP_comm_get_logical_number_of_dimensions(lc_qmp.job);
}

const int *QMP_get_job_geometry(void)
{
    return QMP_comm_get_logical_dimensions(lc_qmp.job);
}

int QMP_io_node(int node)
{
    return node;
}

int QMP_master_io_node(void)
{
    return 0;
}
