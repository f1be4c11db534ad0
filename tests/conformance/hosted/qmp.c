#include "native.h"

#include "comm_qmp.h"
#include "traffic.h"

/* libqmp forgives these calls after its finalize, but a QMP that passes them on to MPI can't. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names */
QMP_bool_t __real_QMP_is_complete(QMP_msghandle_t handle), __wrap_QMP_is_complete(QMP_msghandle_t handle);
void __real_QMP_free_msghandle(QMP_msghandle_t handle), __wrap_QMP_free_msghandle(QMP_msghandle_t handle);

QMP_bool_t __wrap_QMP_is_complete(QMP_msghandle_t handle)
{
    const comm_t *comm = NULL;
    CHECK(QMP_is_initialized(), "a handle was tested after QMP's finalize");
    return __real_QMP_is_complete(handle);
}

void __wrap_QMP_free_msghandle(QMP_msghandle_t handle)
{
    const comm_t *comm = NULL;
    CHECK(QMP_is_initialized(), "a handle was freed after QMP's finalize");
    __real_QMP_free_msghandle(handle);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void native_init(int *argc, char ***argv)
{
    QMP_thread_level_t provided;
    QMP_init_msg_passing(argc, argv, QMP_THREAD_SINGLE, &provided);
}

void native_finalize(void)
{
    QMP_finalize_msg_passing();
}

bool native_is_running(void)
{
    return QMP_is_initialized();
}

int native_rank(void)
{
    return QMP_get_node_number();
}

int native_size(void)
{
    return QMP_get_number_of_nodes();
}

void native_barrier(void)
{
    QMP_barrier();
}

const struct native_traits native_traits = {.ends_at_exit = true};

int native_adopt_all(const comm_options_t *options, comm_t **comm)
{
    return comm_qmp_adopt(QMP_comm_get_default(), options, comm);
}

int native_adopt_from(int first, comm_t **comm)
{
    QMP_comm_t part;
    QMP_comm_split(QMP_comm_get_default(), native_rank() >= first, native_rank(), &part);
    *comm = NULL;
    int status = native_rank() >= first ? comm_qmp_adopt(part, NULL, comm) : COMM_OK;
    QMP_comm_free(part);
    return status;
}

int native_sum_on_export(comm_t *comm, int value, int *rank)
{
    QMP_comm_t exported;
    OK(comm_qmp_export(comm, &exported));
    *rank = QMP_comm_get_node_number(exported);
    QMP_comm_sum_int(exported, &value);
    QMP_comm_free(exported);
    return value;
}

void native_exchange(native_traffic_t traffic, void (*meanwhile)(comm_t *comm, int tag), comm_t *comm)
{
    QMP_msgmem_t memory[] = {QMP_declare_msgmem(traffic.recv.base, traffic.recv.block),
                             QMP_declare_msgmem(traffic.send.base, traffic.send.block)};
    QMP_msghandle_t handles[] = {traffic.from < 0 ? NULL : QMP_declare_receive_from(memory[0], traffic.from, 0),
                                 traffic.to < 0 ? NULL : QMP_declare_send_to(memory[1], traffic.to, 0)};
    if (handles[0])
        QMP_start(handles[0]);
    if (meanwhile)
        meanwhile(comm, traffic.tag);
    if (handles[1])
        QMP_start(handles[1]);
    for (int i = 0; i < 2; i++) {
        if (handles[i]) {
            QMP_wait(handles[i]);
            QMP_free_msghandle(handles[i]);
        }
        QMP_free_msgmem(memory[i]);
    }
}

static void count_warning(const char *line, void *count)
{
    *(int *)count += strstr(line, "can't tell its level") != NULL;
}

/* This program started QMP, so latcomm doesn't know its thread level. */
static void multithreaded_gets_one_warning(void)
{
    comm_t *comm = NULL;
    int warnings = 0;
    OK(native_adopt_all(&COMM_OPTIONS(.multithreaded = true, .log = count_warning, .log_arg = &warnings), &comm));
    CHECK(warnings == (comm_rank(comm) == 0), "%d warnings", warnings);
    OK(comm_finalize(comm));
}

void native_check_extras(void)
{
    multithreaded_gets_one_warning();
    comm_t *comm = NULL;
    comm_grid_t *grid;
    OK(native_adopt_all(NULL, &comm));
    CHECK(strcmp(comm_backend_name(comm), "qmp") == 0, "the backend is %s", comm_backend_name(comm));
    CHECK(comm_qmp_adopt_topology(comm, QMP_comm_get_default(), &grid) != COMM_OK && strstr(comm_error(), "topology"),
          "a topology that wasn't declared: %s", comm_error());

    /* With this map the last dimension runs fastest, unlike QMP's default. */
    int dims[] = {native_size() / 2, 1, 2};
    QMP_declare_logical_topology_map(dims, 3, (int[]){2, 1, 0}, 3);
    OK(comm_qmp_adopt_topology(comm, QMP_comm_get_default(), &grid));
    CHECK(comm_grid_ndim(grid) == 3 && memcmp(comm_grid_dims(grid), dims, sizeof dims) == 0, "the extents differ");
    CHECK(memcmp(comm_grid_coords(grid), QMP_get_logical_coordinates(), sizeof dims) == 0, "the coordinates differ");
    OK(comm_grid_free(grid));
    OK(comm_finalize(comm));
}
