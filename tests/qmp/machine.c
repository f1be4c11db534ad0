/* Communicators, topologies, flags, errors and clocks. */
#include "cases.h"

#define SAME(array, ...) (memcmp(array, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})) == 0)

_Static_assert(QMP_SUCCESS == 0 && QMP_ERROR == 4097 && QMP_NOMEM_ERR == 4102 && QMP_TOPOLOGY_EXISTS == 4106 &&
                   QMP_NOTSUPPORTED == 4108 && QMP_INVALID_ARG == 4111 && QMP_NODE_OUTRANGE == 4117 &&
                   QMP_TIMEOUT == 4121 && QMP_MAX_STATUS == 4122,
               "statuses");
_Static_assert(QMP_SWITCH == 0 && QMP_GRID == 1 && QMP_MESH == 1 && QMP_FATTREE == 2, "networks");
_Static_assert(QMP_THREAD_SINGLE == 0 && QMP_THREAD_FUNNELED == 1 && QMP_THREAD_SERIALIZED == 2 &&
                   QMP_THREAD_MULTIPLE == 3,
               "thread levels");
_Static_assert(QMP_CTS_DISABLED == -1 && QMP_CTS_NOT_READY == 0 && QMP_CTS_READY == 1, "clear to send");

CASE(without_flags, ANY_QMP)
{
    CHECK(QMP_TRUE + QMP_FALSE == 1 && QMP_ALIGN_ANY + QMP_ALIGN_DEFAULT == 64 && QMP_MEM_DEFAULT == 6);
    CHECK(QMP_get_msg_passing_type() == QMP_SWITCH && QMP_is_primary_node() == (node == 0));
    CHECK(QMP_get_allocated_number_of_dimensions() == 0 && !QMP_get_allocated_dimensions());
    CHECK(QMP_get_number_of_jobs() == 1 && QMP_get_job_number() == 0);
    CHECK(QMP_get_number_of_job_geometry_dimensions() == 0 && !QMP_get_job_geometry());
    CHECK(QMP_io_node(3) == 3 && QMP_master_io_node() == 0);
    CHECK(strcmp(QMP_version_str(), "2.5.3") == 0 && QMP_version_int() == 2005003);
}

CASE(splits, ANY_QMP)
{
    QMP_comm_t part = NULL, allocated = QMP_comm_get_allocated(), job = QMP_comm_get_job();
    CHECK(allocated != job && job != first_default && QMP_comm_get_node_number(allocated) == node);
    OK(QMP_comm_split(allocated, node % 2 * 7, -node, &part));
    int size = (nodes + 1 - node % 2) / 2, rank = size - 1 - node / 2;
    CHECK(QMP_comm_get_number_of_nodes(part) == size && QMP_comm_get_node_number(part) == rank);
    CHECK(QMP_comm_get_color(part) == node % 2 * 7 && QMP_comm_get_key(part) == -node);
    CHECK(QMP_comm_get_number_of_colors(part) == (nodes > 1 ? 2 : 1) && QMP_comm_is_primary_node(part) == (rank == 0));
    OK(QMP_comm_set_default(part));
    OK(QMP_comm_set_job(part));
    OK(QMP_comm_set_allocated(part));
    CHECK(QMP_comm_get_default() == part && QMP_get_node_number() == rank && QMP_get_number_of_nodes() == size);
    CHECK(QMP_get_job_number() == node % 2 * 7 && QMP_comm_get_allocated() == part);
    OK(QMP_comm_set_job(job));
    OK(QMP_comm_set_allocated(allocated));
    OK(QMP_comm_free(part));
}

CASE(any_color, DIFFERENCE)
{
    QMP_comm_t part = first_default;
    OK(QMP_comm_split(first_default, node ? -1 : 2000000000, 0, &part));
    CHECK(node ? !part : QMP_comm_get_number_of_nodes(part) == 1 && QMP_comm_get_number_of_colors(part) == 1);
    OK(QMP_comm_free(part));
}

CASE(topology_runs_x_fastest, ANY_QMP)
{
    int x = nodes % 2 ? 1 : 2, dims[] = {x, 1, 1, 1, 1, 1, nodes / x}, coords[7];
    CHECK(!QMP_logical_topology_is_declared() && !QMP_get_logical_dimensions());
    CHECK(QMP_declare_logical_topology((int[]){nodes, 2}, 2) == QMP_INVALID_ARG);
    CHECK(QMP_declare_logical_topology((int[]){-nodes, -1}, 2) == QMP_INVALID_ARG);
    OK(QMP_declare_logical_topology(dims, 7));
    CHECK(QMP_logical_topology_is_declared() && QMP_get_logical_number_of_dimensions() == 7);
    CHECK(memcmp(QMP_get_logical_dimensions(), dims, sizeof dims) == 0);
    CHECK(SAME(QMP_get_logical_coordinates(), node % x, 0, 0, 0, 0, 0, node / x));
    for (int other = 0; other < nodes; other++) {
        int *allocated = QMP_get_logical_coordinates_from(other);
        QMP_get_logical_coordinates_from2(coords, other);
        CHECK(SAME(coords, other % x, 0, 0, 0, 0, 0, other / x) && memcmp(allocated, coords, sizeof coords) == 0);
        CHECK(QMP_get_node_number_from(coords) == other);
        free(allocated);
    }
}

CASE(topology_with_a_map, ANY_QMP)
{
    int z = nodes % 2 ? 1 : 2, dims[] = {nodes / z, 1, z}, map[] = {2, 0, 1}, coords[3], from = -1;
    QMP_comm_t comm = NULL;
    OK(QMP_comm_split(first_default, 0, 0, &comm));
    OK(QMP_comm_declare_logical_topology_map(comm, dims, 3, map, 3));
    CHECK(QMP_comm_logical_topology_is_declared(comm) && !QMP_logical_topology_is_declared());
    CHECK(QMP_comm_get_logical_number_of_dimensions(comm) == 3);
    CHECK(SAME(QMP_comm_get_logical_dimensions(comm), nodes / z, 1, z));
    CHECK(SAME(QMP_comm_get_logical_coordinates(comm), node / z, 0, node % z));
    int *allocated = QMP_comm_get_logical_coordinates_from(comm, next);
    QMP_comm_get_logical_coordinates_from2(comm, coords, next);
    CHECK(SAME(coords, next / z, 0, next % z) && QMP_comm_get_node_number_from(comm, allocated) == next);
    free(allocated);
    OK(QMP_comm_free(comm));

    OK(QMP_declare_logical_topology_map(dims, 3, map, 3));
    QMP_msgmem_t in = QMP_declare_msgmem(&from, sizeof from), out = QMP_declare_msgmem(&node, sizeof node);
    QMP_msghandle_t both = QMP_declare_multiple(
        (QMP_msghandle_t[]){QMP_declare_receive_relative(in, 0, 1, 0), QMP_declare_send_relative(out, 0, -1, 0)}, 2);
    OK(QMP_start(both));
    OK(QMP_wait(both));
    CHECK(from == (node + z) % nodes);
    QMP_free_msghandle(both);
    QMP_free_msgmem(in);
    QMP_free_msgmem(out);
}

CASE(topology_mistakes, DIFFERENCE)
{
    int dims[] = {nodes, 1};
    CHECK(QMP_declare_logical_topology_map(dims, 2, (int[]){1, 1}, 2) == QMP_INVALID_ARG);
    CHECK(QMP_declare_logical_topology_map(dims, 2, (int[]){0}, 1) == QMP_INVALID_ARG);
    OK(QMP_declare_logical_topology(dims, 2));
    CHECK(QMP_declare_logical_topology(dims, 2) == QMP_TOPOLOGY_EXISTS);
    CHECK(strcmp(QMP_get_error_string(NULL), QMP_error_string(QMP_TOPOLOGY_EXISTS)) == 0);
    CHECK(QMP_get_node_number_from((int[]){node - 1, 1}) == previous);
}

CASE(layout, ANY_QMP)
{
    static const int grids[][4] = {{1, 1, 1, 1}, {1, 1, 2, 1}, {1, 1, 3, 1}, {1, 2, 2, 1}};
    int lattice[] = {12, 12, 12, 6};
    CHECK(nodes <= 4 && (nodes == 1 || QMP_layout_grid((int[]){5, 7}, 2) == QMP_ERROR));
    OK(QMP_layout_grid(lattice, 4));
    CHECK(memcmp(QMP_get_logical_dimensions(), grids[nodes - 1], sizeof *grids) == 0);
    for (int axis = 0; axis < 4; axis++)
        CHECK(QMP_get_subgrid_dimensions()[axis] * grids[nodes - 1][axis] == lattice[axis]);
    CHECK(QMP_get_number_of_subgrid_sites() * nodes == 12 * 12 * 12 * 6);
    OK(QMP_layout_grid((int[]){1, 2, 12, 1, 5}, 5));
    CHECK(QMP_get_subgrid_dimensions()[4] == 5 && QMP_get_number_of_subgrid_sites() * nodes == 120);
    CHECK(QMP_layout_grid(lattice, 3) == QMP_ERROR);
    CHECK(nodes == 1 || QMP_layout_grid((int[]){12, 12, 5, 6}, 4) == QMP_ERROR);
}

CASE(small_calls, ANY_QMP)
{
    CHECK(QMP_verbose(2) == 0 && QMP_verbose(0) == 2 && QMP_profcontrol(1) == 0 && QMP_profcontrol(0) == 1);
    QMP_reset_total_qmp_time();
    CHECK(QMP_get_total_qmp_time() == 0 && QMP_time() > 0);
    for (int status = QMP_ERROR; status < QMP_MAX_STATUS; status++)
        for (int other = QMP_ERROR; other < status; other++)
            CHECK(strcmp(QMP_error_string((QMP_status_t)status), QMP_error_string((QMP_status_t)other)) != 0);
    char line[400] = "", prefix[40];
    FILE *stream = fmemopen(line, sizeof line, "w");
    CHECK(stream && QMP_fprintf(stream, "%d%s", 4, "2") == 2 && fclose(stream) == 0);
    snprintf(prefix, sizeof prefix, "QMP m%d,n%d@", node, nodes);
    CHECK(strstr(line, prefix) == line && strstr(line, ": 42\n"));
}

CASE(time_is_counted_on_request, DIFFERENCE)
{
    QMP_reset_total_qmp_time();
    OK(QMP_barrier());
    CHECK(QMP_get_total_qmp_time() == 0);
    QMP_profcontrol(1);
    for (int i = 0; i < 10; i++)
        OK(QMP_barrier());
    QMP_profcontrol(0);
    CHECK(QMP_get_total_qmp_time() > 0);
}

CASE(print_and_abort, ALONE)
{
    CHECK(QMP_printf("plain %d", 1) == 7 && QMP_info("%d", 2) == 1 && QMP_error("%d", 3) == 1);
    QMP_abort_string(7, "gave up");
}

static void print_list(char *line, const char *name, const int *values, int count)
{
    line += strlen(line);
    line += sprintf(line, " %s=", name);
    for (int i = 0; i < count; i++)
        line += sprintf(line, "%d", values[i]);
}

/* Prints what the -qmp-* flags made of this node, for flags.sh to compare. */
CASE(describe, ALONE)
{
    char line[400];
    int ndim = QMP_get_allocated_number_of_dimensions();
    CHECK(ndim <= 4 && QMP_get_msg_passing_type() == (ndim ? QMP_MESH : QMP_SWITCH));
    sprintf(line, "%d: job=%d/%d node=%d/%d", QMP_comm_get_node_number(QMP_comm_get_allocated()), QMP_get_job_number(),
            QMP_get_number_of_jobs(), node, nodes);
    print_list(line, "geometry", QMP_get_allocated_dimensions(), ndim);
    print_list(line, "at", ndim ? QMP_get_allocated_coordinates() : NULL, ndim);
    print_list(line, "job-geometry", QMP_get_job_geometry(), QMP_get_number_of_job_geometry_dimensions());
    OK(QMP_layout_grid((int[]){4, 4}, 2));
    print_list(line, "logical", QMP_get_logical_coordinates(), 2);
    printf("%s rest=%s\n", line, arguments[0] ? arguments[0] : "");
}
