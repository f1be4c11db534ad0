/* Logical topologies, and QMP_layout_grid. They don't use comm_grid_t, since QMP allows any number of dimensions. */
#include "layer.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static int *subgrid_dims;
static int subgrid_sites;

static QMP_status_t check_dims(const char *call, const int *dims, int ndim, double *volume)
{
    if (ndim < 1 || !dims)
        return lc_qmp_refuse(QMP_INVALID_ARG, call, "there are %d extents, at %p", ndim, (const void *)dims);
    *volume = 1;
    for (int axis = 0; axis < ndim; axis++) {
        if (dims[axis] < 1)
            return lc_qmp_refuse(QMP_INVALID_ARG, call, "the extent of axis %d is %d", axis, dims[axis]);
        *volume *= dims[axis];
    }
    return QMP_SUCCESS;
}

/* Computes `topology->steps` from `map`, which lists the axes from the one that runs fastest in node numbers. A NULL
 * map means 0, 1, 2 and so on. Returns false unless the map names each axis once. */
static bool set_steps(lc_qmp_topology_t *topology, const int *map)
{
    memset(topology->steps, 0, (size_t)topology->ndim * sizeof(int));
    for (int i = 0, step = 1; i < topology->ndim; i++) {
        int axis = map ? map[i] : i;
        if (axis < 0 || axis >= topology->ndim || topology->steps[axis])
            return false;
        topology->steps[axis] = step;
        step *= topology->dims[axis];
    }
    return true;
}

static QMP_status_t declare(const char *call, QMP_comm_t comm, const int *dims, int ndim, const int *map, int length)
{
    lc_qmp_given(call, comm);
    /* No dimensions is not an error, since programs pass in QMP's allocated or job geometry, which may have none. */
    if (ndim == 0)
        return QMP_SUCCESS;
    double nodes = 0;
    if (check_dims(call, dims, ndim, &nodes) != QMP_SUCCESS)
        return QMP_INVALID_ARG;
    if (nodes != comm->nodes)
        return lc_qmp_refuse(QMP_INVALID_ARG, call, "the grid has %.0f nodes, but the communicator has %d", nodes,
                             comm->nodes);
    if (length && (length != ndim || !map))
        return lc_qmp_refuse(QMP_INVALID_ARG, call, "the map has %d axes, but the grid has %d", map ? length : 0, ndim);
    if (comm->topology.ndim)
        return lc_qmp_refuse(QMP_TOPOLOGY_EXISTS, call, "the communicator already has a topology");
    size_t count = (size_t)ndim;
    int *arrays = lc_qmp_allocate(call, 3 * count * sizeof(int));
    if (!arrays)
        return QMP_NOMEM_ERR;
    lc_qmp_topology_t topology = {ndim, memcpy(arrays, dims, count * sizeof(int)), arrays + count, arrays + 2 * count};
    if (!set_steps(&topology, length ? map : NULL)) {
        free(arrays);
        return lc_qmp_refuse(QMP_INVALID_ARG, call, "the map must name each of the axes 0 to %d once", ndim - 1);
    }
    comm->topology = topology;
    QMP_comm_get_logical_coordinates_from2(comm, topology.coords, comm->node);
    return QMP_SUCCESS;
}

QMP_status_t QMP_comm_declare_logical_topology_map(QMP_comm_t comm, const int dims[], int ndim, const int map[],
                                                   int map_length)
{
    return declare(__func__, comm, dims, ndim, map, map_length);
}

QMP_status_t QMP_comm_declare_logical_topology(QMP_comm_t comm, const int dims[], int ndim)
{
    return declare(__func__, comm, dims, ndim, NULL, 0);
}

QMP_status_t QMP_declare_logical_topology_map(const int dims[], int ndim, const int map[], int map_length)
{
    return declare(__func__, lc_qmp.by_default, dims, ndim, map, map_length);
}

QMP_status_t QMP_declare_logical_topology(const int dims[], int ndim)
{
    return declare(__func__, lc_qmp.by_default, dims, ndim, lc_qmp.logical_map.values, lc_qmp.logical_map.count);
}

static const lc_qmp_topology_t *declared(const char *call, QMP_comm_t comm)
{
    if (!lc_qmp_given(call, comm)->topology.ndim)
        lc_qmp_die(call, "the communicator has no logical topology; declare one first");
    return &comm->topology;
}

int lc_qmp_neighbour(const char *call, QMP_comm_t comm, int axis, int sign)
{
    const lc_qmp_topology_t *topology = declared(call, comm);
    if (axis < 0 || axis >= topology->ndim)
        lc_qmp_die(call, "the axis is %d, but the topology has 0 to %d", axis, topology->ndim - 1);
    int here = topology->coords[axis], last = topology->dims[axis] - 1;
    int there = sign > 0 ? (here == last ? 0 : here + 1) : (here == 0 ? last : here - 1);
    return comm->node + (there - here) * topology->steps[axis];
}

QMP_bool_t QMP_comm_logical_topology_is_declared(QMP_comm_t comm)
{
    return QMP_comm_get_logical_number_of_dimensions(comm) > 0;
}

int QMP_comm_get_logical_number_of_dimensions(QMP_comm_t comm)
{
    return comm ? comm->topology.ndim : 0;
}

const int *QMP_comm_get_logical_dimensions(QMP_comm_t comm)
{
    return comm ? comm->topology.dims : NULL;
}

const int *QMP_comm_get_logical_coordinates(QMP_comm_t comm)
{
    return declared(__func__, comm)->coords;
}

void QMP_comm_get_logical_coordinates_from2(QMP_comm_t comm, int coords[], int node)
{
    const lc_qmp_topology_t *topology = declared(__func__, comm);
    if (node < 0 || node >= comm->nodes)
        lc_qmp_die(__func__, "the node is %d, but the nodes are 0 to %d", node, comm->nodes - 1);
    for (int axis = 0; axis < topology->ndim; axis++)
        coords[axis] = node / topology->steps[axis] % topology->dims[axis];
}

int *QMP_comm_get_logical_coordinates_from(QMP_comm_t comm, int node)
{
    int *coords = lc_qmp_allocate(__func__, (size_t)declared(__func__, comm)->ndim * sizeof(int));
    if (coords)
        QMP_comm_get_logical_coordinates_from2(comm, coords, node);
    return coords;
}

int QMP_comm_get_node_number_from(QMP_comm_t comm, const int coords[])
{
    const lc_qmp_topology_t *topology = declared(__func__, comm);
    int node = 0;
    for (int axis = 0; axis < topology->ndim; axis++) {
        int at = coords[axis], extent = topology->dims[axis];
        /* MILC calls this for every site, so a coordinate that is already in range skips the divisions. */
        if (at < 0 || at >= extent)
            at = (at % extent + extent) % extent;
        node += at * topology->steps[axis];
    }
    return node;
}

QMP_bool_t QMP_logical_topology_is_declared(void)
{
    return QMP_comm_logical_topology_is_declared(lc_qmp.by_default);
}

int QMP_get_logical_number_of_dimensions(void)
{
    return QMP_comm_get_logical_number_of_dimensions(lc_qmp.by_default);
}

const int *QMP_get_logical_dimensions(void)
{
    return QMP_comm_get_logical_dimensions(lc_qmp.by_default);
}

const int *QMP_get_logical_coordinates(void)
{
    return QMP_comm_get_logical_coordinates(lc_qmp.by_default);
}

int *QMP_get_logical_coordinates_from(int node)
{
    return QMP_comm_get_logical_coordinates_from(lc_qmp.by_default, node);
}

void QMP_get_logical_coordinates_from2(int coords[], int node)
{
    QMP_comm_get_logical_coordinates_from2(lc_qmp.by_default, coords, node);
}

int QMP_get_node_number_from(const int coords[])
{
    return QMP_comm_get_node_number_from(lc_qmp.by_default, coords);
}

static int largest_prime_factor(int number)
{
    for (int factor = 2; factor <= number / factor;)
        if (number % factor)
            factor++;
        else
            number /= factor;
    return number;
}

/* Chooses a grid of nodes for the lattice, and declares it as the logical topology. It follows the real QMP's rule
 * rather than latcomm's, because files that are written in one part per node depend on the grid. Each prime factor of
 * the node count, largest first, divides the longest side of the local lattice that is a multiple of it. Among equal
 * sides it takes the first whose axis is already divided among nodes, or else the last. */
static QMP_status_t choose_topology(const char *call, const int *lattice, int ndim, int *grid)
{
    for (int axis = 0; axis < ndim; axis++)
        grid[axis] = 1;
    for (int left = QMP_get_number_of_nodes(); left > 1;) {
        int factor = largest_prime_factor(left), best = -1, longest = 0;
        for (int axis = 0; axis < ndim; axis++) {
            int side = lattice[axis] / grid[axis];
            if (side % factor == 0 && (best < 0 || side > longest || (side == longest && grid[best] == 1))) {
                best = axis;
                longest = side;
            }
        }
        if (best < 0)
            return lc_qmp_refuse(QMP_ERROR, call,
                                 "the lattice can't be shared by %d nodes: no side has a factor %d left",
                                 QMP_get_number_of_nodes(), factor);
        grid[best] *= factor;
        left /= factor;
    }
    return QMP_declare_logical_topology(grid, ndim);
}

static QMP_status_t divide(const char *call, const int *lattice, int ndim, int *local)
{
    const lc_qmp_topology_t *topology = &lc_qmp.by_default->topology;
    if (ndim < topology->ndim)
        return lc_qmp_refuse(QMP_ERROR, call, "the lattice has %d dimensions, but the topology has %d", ndim,
                             topology->ndim);
    for (int axis = 0; axis < ndim; axis++) {
        int nodes = axis < topology->ndim ? topology->dims[axis] : 1;
        if (lattice[axis] % nodes)
            return lc_qmp_refuse(QMP_ERROR, call, "the %d sites of axis %d can't be shared by its %d nodes",
                                 lattice[axis], axis, nodes);
        local[axis] = lattice[axis] / nodes;
    }
    return QMP_SUCCESS;
}

QMP_status_t QMP_layout_grid(const int lattice[], int ndim)
{
    double sites = 0;
    if (check_dims(__func__, lattice, ndim, &sites) != QMP_SUCCESS)
        return QMP_INVALID_ARG;
    sites /= lc_qmp_given(__func__, lc_qmp.by_default)->nodes;
    if (sites > INT_MAX)
        return lc_qmp_refuse(QMP_INVALID_ARG, __func__, "%.0f sites on each node overflow an int", sites);
    int *local = lc_qmp_allocate(__func__, (size_t)ndim * sizeof(int));
    if (!local)
        return QMP_NOMEM_ERR;
    QMP_status_t status = QMP_SUCCESS;
    if (!QMP_logical_topology_is_declared())
        status = lc_qmp.is_mesh && QMP_get_job_geometry()
                     ? QMP_declare_logical_topology(QMP_get_job_geometry(), QMP_get_number_of_job_geometry_dimensions())
                     : choose_topology(__func__, lattice, ndim, local);
    if (status == QMP_SUCCESS)
        status = divide(__func__, lattice, ndim, local);
    if (status != QMP_SUCCESS) {
        free(local);
        return status;
    }
    lc_qmp_layout_end();
    subgrid_dims = local;
    subgrid_sites = (int)sites;
    return QMP_SUCCESS;
}

void lc_qmp_layout_end(void)
{
    free(subgrid_dims);
    subgrid_dims = NULL;
    subgrid_sites = 0;
}

const int *QMP_get_subgrid_dimensions(void)
{
    return subgrid_dims;
}

int QMP_get_number_of_subgrid_sites(void)
{
    return subgrid_sites;
}
