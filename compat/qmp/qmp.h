/* The interface of QMP 2.5.3, served by latcomm. docs/qmp.md lists where the behaviour differs.
 *
 * A node is a rank. A call without a communicator acts on the default one. Calls are local unless marked collective.
 * Misuse that leaves no way to go on, and any failed transfer, prints its cause and aborts the job, since QMP programs
 * seldom look at a status. */
#ifndef LATCOMM_QMP_H
#define LATCOMM_QMP_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Lets a program tell that it is compiled against latcomm's qmp.h, not QMP's own. */
#define QMP_LATCOMM 1

typedef int QMP_bool_t;
#define QMP_FALSE ((QMP_bool_t)0)
#define QMP_TRUE ((QMP_bool_t)1)

/* The statuses that calls return. QMP_error_string gives a description of each. */
typedef enum QMP_status {
    QMP_SUCCESS = 0,
    QMP_ERROR = 0x1001,
    QMP_NOT_INITED = 0x1002,
    QMP_RTENV_ERR = 0x1003,
    QMP_CPUINFO_ERR = 0x1004,
    QMP_NODEINFO_ERR = 0x1005,
    QMP_NOMEM_ERR = 0x1006,
    QMP_MEMSIZE_ERR = 0x1007,
    QMP_HOSTNAME_ERR = 0x1008,
    QMP_INITSVC_ERR = 0x1009,
    QMP_TOPOLOGY_EXISTS = 0x100a,
    QMP_CH_TIMEOUT = 0x100b,
    QMP_NOTSUPPORTED = 0x100c,
    QMP_SVC_BUSY = 0x100d,
    QMP_BAD_MESSAGE = 0x100e,
    QMP_INVALID_ARG = 0x100f,
    QMP_INVALID_TOPOLOGY = 0x1010,
    QMP_NONEIGHBOR_INFO = 0x1011,
    QMP_MEMSIZE_TOOBIG = 0x1012,
    QMP_BAD_MEMORY = 0x1013,
    QMP_NO_PORTS = 0x1014,
    QMP_NODE_OUTRANGE = 0x1015,
    QMP_CHDEF_ERR = 0x1016,
    QMP_MEMUSED_ERR = 0x1017,
    QMP_INVALID_OP = 0x1018,
    QMP_TIMEOUT = 0x1019,
    QMP_MAX_STATUS = 0x101a
} QMP_status_t;

typedef enum QMP_ictype { QMP_SWITCH = 0, QMP_GRID = 1, QMP_MESH = 1, QMP_FATTREE = 2 } QMP_ictype_t;

typedef enum QMP_thread_level {
    QMP_THREAD_SINGLE = 0,
    QMP_THREAD_FUNNELED = 1,
    QMP_THREAD_SERIALIZED = 2,
    QMP_THREAD_MULTIPLE = 3
} QMP_thread_level_t;

typedef enum QMP_clear_to_send { QMP_CTS_DISABLED = -1, QMP_CTS_NOT_READY = 0, QMP_CTS_READY = 1 } QMP_clear_to_send_t;

#define QMP_ALIGN_ANY 0
#define QMP_ALIGN_DEFAULT 64

/* Flags of QMP_allocate_aligned_memory. They are hints, and are ignored. */
#define QMP_MEM_NONCACHE 1
#define QMP_MEM_COMMS 2
#define QMP_MEM_FAST 4
#define QMP_MEM_DEFAULT (QMP_MEM_COMMS | QMP_MEM_FAST)

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the interface has this name */
#define _QMP_UNUSED_ARGUMENT(argument) ((void)(argument))

/* The struct names are the same as in QMP, because they become part of C++ programs' symbol names. */
typedef struct QMP_comm_struct *QMP_comm_t;
typedef struct QMP_mem_struct QMP_mem_t;
typedef struct QMP_msgmem_struct *QMP_msgmem_t;
typedef struct QMP_msghandle_struct *QMP_msghandle_t;

/* The program's function for QMP_binary_reduction. It combines `other` into `result`. Each argument is a whole buffer,
 * and `result` holds the data of the lower-numbered nodes. */
typedef void (*QMP_binary_func)(void *result, void *other);

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Starting and ending */

/* Collective. Starts QMP, and MPI too unless the program has started it. Removes the -qmp-* flags from the
 * arguments. */
QMP_status_t QMP_init_msg_passing(int *argc, char ***argv, QMP_thread_level_t required, QMP_thread_level_t *provided);
QMP_bool_t QMP_is_initialized(void);

/* Collective. Ends QMP, and finalizes MPI even if the program started MPI itself. */
void QMP_finalize_msg_passing(void);

/* These end the whole job. */
void QMP_abort(int exit_code);
void QMP_abort_string(int exit_code, char *message);

/* Communicators. A program starts with three. The "allocated" one has every node. The flag -qmp-job divides the nodes
 * into independent jobs, and the "job" communicator has the nodes of this node's job. The "default" one starts as a
 * copy of the job's. */

QMP_comm_t QMP_comm_get_allocated(void);
QMP_comm_t QMP_comm_get_job(void);
QMP_comm_t QMP_comm_get_default(void);
QMP_status_t QMP_comm_set_allocated(QMP_comm_t comm);
QMP_status_t QMP_comm_set_job(QMP_comm_t comm);
QMP_status_t QMP_comm_set_default(QMP_comm_t comm);

/* Collective. Sets *part to a new communicator of the nodes that pass the same colour, ordered by key and then by node
 * number. A node that passes a negative colour gets NULL. */
QMP_status_t QMP_comm_split(QMP_comm_t comm, int color, int key, QMP_comm_t *part);

/* Collective. Frees the communicator. Message handles that were declared on it stay usable. */
QMP_status_t QMP_comm_free(QMP_comm_t comm);

/* These return the colour and the key that this node passed to the split that made `comm`, and the number of
 * communicators that the split made. */
int QMP_comm_get_color(QMP_comm_t comm);
int QMP_comm_get_key(QMP_comm_t comm);
int QMP_comm_get_number_of_colors(QMP_comm_t comm);

/* Both set *native to the address of an MPI_Comm with the same ranks, which carries none of QMP's traffic and lives as
 * long as `comm`. Without MPI they set it to NULL and return QMP_NOTSUPPORTED. */
QMP_status_t QMP_get_mpi_comm(QMP_comm_t comm, void **native);
QMP_status_t QMP_get_hidden_comm(QMP_comm_t comm, void **native);

/* Nodes and jobs */

int QMP_get_node_number(void);
int QMP_get_number_of_nodes(void);
QMP_bool_t QMP_is_primary_node(void);
int QMP_comm_get_node_number(QMP_comm_t comm);
int QMP_comm_get_number_of_nodes(QMP_comm_t comm);
QMP_bool_t QMP_comm_is_primary_node(QMP_comm_t comm);

/* Every node does its own I/O, so QMP_io_node returns `node`. The master I/O node is node 0. */
int QMP_io_node(int node);
int QMP_master_io_node(void);

/* These describe the grid of all nodes that the flag -qmp-geom gives. With that flag, they return QMP_MESH, the grid's
 * number of dimensions, its extents, and this node's coordinates. Without it, they return QMP_SWITCH, 0, NULL and
 * NULL. */
QMP_ictype_t QMP_get_msg_passing_type(void);
int QMP_get_allocated_number_of_dimensions(void);
const int *QMP_get_allocated_dimensions(void);
const int *QMP_get_allocated_coordinates(void);

/* These describe the jobs into which the flag -qmp-job divides the nodes. The geometry is the extents of one job's grid
 * of nodes. Unless both -qmp-geom and -qmp-job are given, it has 0 dimensions and is NULL. */
int QMP_get_job_number(void);
int QMP_get_number_of_jobs(void);
int QMP_get_number_of_job_geometry_dimensions(void);
const int *QMP_get_job_geometry(void);

/* Logical topologies. A topology is a periodic grid of nodes. A communicator has at most one, and all its nodes must
 * declare the same one. `map` lists the axes, starting with the one that runs fastest in node numbers. Without a map,
 * axis 0 runs fastest, except that QMP_declare_logical_topology uses the map of the flag -qmp-logic-map if that is
 * given. */

QMP_status_t QMP_declare_logical_topology(const int dims[], int ndim);
QMP_status_t QMP_declare_logical_topology_map(const int dims[], int ndim, const int map[], int map_length);
QMP_bool_t QMP_logical_topology_is_declared(void);
int QMP_get_logical_number_of_dimensions(void);
const int *QMP_get_logical_dimensions(void);
const int *QMP_get_logical_coordinates(void);
int *QMP_get_logical_coordinates_from(int node); /* the caller frees the result */
void QMP_get_logical_coordinates_from2(int coords[], int node);
int QMP_get_node_number_from(const int coords[]);

QMP_status_t QMP_comm_declare_logical_topology(QMP_comm_t comm, const int dims[], int ndim);
QMP_status_t QMP_comm_declare_logical_topology_map(QMP_comm_t comm, const int dims[], int ndim, const int map[],
                                                   int map_length);
QMP_bool_t QMP_comm_logical_topology_is_declared(QMP_comm_t comm);
int QMP_comm_get_logical_number_of_dimensions(QMP_comm_t comm);
const int *QMP_comm_get_logical_dimensions(QMP_comm_t comm);
const int *QMP_comm_get_logical_coordinates(QMP_comm_t comm);
int *QMP_comm_get_logical_coordinates_from(QMP_comm_t comm, int node);
void QMP_comm_get_logical_coordinates_from2(QMP_comm_t comm, int coords[], int node);
int QMP_comm_get_node_number_from(QMP_comm_t comm, const int coords[]);

/* QMP_layout_grid divides a lattice evenly over the default communicator's topology. If there is no topology yet, it
 * declares one: the job's geometry if there is one, or else a grid that it chooses. The other two functions return the
 * extents and the number of sites of one node's part. */
QMP_status_t QMP_layout_grid(const int lattice[], int ndim);
const int *QMP_get_subgrid_dimensions(void);
int QMP_get_number_of_subgrid_sites(void);

/* Memory. A message's buffer may be any host memory, and needn't come from these functions. The two that allocate
 * return NULL if there is no room. */

QMP_mem_t *QMP_allocate_memory(size_t bytes);
QMP_mem_t *QMP_allocate_aligned_memory(size_t bytes, size_t alignment, int flags);
void *QMP_get_memory_pointer(QMP_mem_t *memory);
void QMP_free_memory(QMP_mem_t *memory);

/* Descriptions of a message's memory. A send and its receive may differ in shape. A description may be freed before the
 * handles that were declared with it. */

QMP_msgmem_t QMP_declare_msgmem(const void *base, size_t bytes);

/* The first describes `count` blocks of `block` bytes, whose starts are `stride` bytes apart. The second describes
 * `length` such sets of blocks, which are sent one after another. */
QMP_msgmem_t QMP_declare_strided_msgmem(void *base, size_t block, int count, ptrdiff_t stride);
QMP_msgmem_t QMP_declare_strided_array_msgmem(void *bases[], size_t blocks[], int counts[], ptrdiff_t strides[],
                                              int length);

/* Describes `count` pieces of the array at `base`. Piece i has lengths[i] elements, and starts at element starts[i]. */
QMP_msgmem_t QMP_declare_indexed_msgmem(void *base, int lengths[], int starts[], int element_bytes, int count);
void QMP_free_msgmem(QMP_msgmem_t memory);

/* Messages. Between two nodes, messages are matched in three separate queues. One has the messages that are declared by
 * node number. One has the relative messages that go forward, which are sent with a positive `sign` and received with a
 * negative one. One has those that go backward. Within a queue, sends match receives in the order of their starts,
 * whatever the axis. A send may be shorter than its receive. `priority` is ignored. */

QMP_msghandle_t QMP_declare_send_to(QMP_msgmem_t memory, int node, int priority);
QMP_msghandle_t QMP_declare_receive_from(QMP_msgmem_t memory, int node, int priority);
QMP_msghandle_t QMP_declare_send_relative(QMP_msgmem_t memory, int axis, int sign, int priority);
QMP_msghandle_t QMP_declare_receive_relative(QMP_msgmem_t memory, int axis, int sign, int priority);

QMP_msghandle_t QMP_comm_declare_send_to(QMP_comm_t comm, QMP_msgmem_t memory, int node, int priority);
QMP_msghandle_t QMP_comm_declare_receive_from(QMP_comm_t comm, QMP_msgmem_t memory, int node, int priority);
QMP_msghandle_t QMP_comm_declare_send_relative(QMP_comm_t comm, QMP_msgmem_t memory, int axis, int sign, int priority);
QMP_msghandle_t QMP_comm_declare_receive_relative(QMP_comm_t comm, QMP_msgmem_t memory, int axis, int sign,
                                                  int priority);

/* Both combine handles into one handle, a "multiple", whose start starts them in the order given. A multiple owns its
 * parts, so free only the multiple. If a part is itself a multiple, the new multiple takes over its parts, and its own
 * handle becomes invalid. */
QMP_msghandle_t QMP_declare_multiple(QMP_msghandle_t parts[], int count);
QMP_msghandle_t QMP_declare_send_recv_pairs(QMP_msghandle_t parts[], int count);

/* These change the base address of a message's buffer, or of each message of a multiple. The handle must not be
 * started. */
QMP_status_t QMP_change_address(QMP_msghandle_t handle, void *base);
QMP_status_t QMP_change_address_multiple(QMP_msghandle_t handle, void *bases[], int count);

/* Frees the handle. A message that has been started still completes afterwards. */
void QMP_free_msghandle(QMP_msghandle_t handle);

/* Does nothing. In QMP's interface this call is only a hint. */
QMP_status_t QMP_clear_to_send(QMP_msghandle_t handle, QMP_clear_to_send_t state);

/* After QMP_start, leave the buffers alone until a wait has returned or QMP_is_complete has returned true. A handle
 * that isn't started counts as complete. */
QMP_status_t QMP_start(QMP_msghandle_t handle);
QMP_status_t QMP_wait(QMP_msghandle_t handle);
QMP_status_t QMP_wait_all(QMP_msghandle_t handles[], int count);
QMP_bool_t QMP_is_complete(QMP_msghandle_t handle);

/* Collectives. All block and work in place, and every node gets the same bits. Broadcasts are from node 0. */

QMP_status_t QMP_barrier(void);
QMP_status_t QMP_comm_barrier(QMP_comm_t comm);
QMP_status_t QMP_broadcast(void *data, size_t bytes);
QMP_status_t QMP_comm_broadcast(QMP_comm_t comm, void *data, size_t bytes);
QMP_status_t QMP_binary_reduction(void *data, size_t bytes, QMP_binary_func combine);
QMP_status_t QMP_comm_binary_reduction(QMP_comm_t comm, void *data, size_t bytes, QMP_binary_func combine);

/* Sends block i of `send` to node i, and receives block i of `recv` from node i. Each block has `bytes` bytes. */
QMP_status_t QMP_comm_alltoall(QMP_comm_t comm, char *recv, char *send, int bytes);

/* Reductions over all nodes. QMP_sum_float adds in double precision, and QMP_sum_double_extended in long double. */
QMP_status_t QMP_sum_int(int *value);
QMP_status_t QMP_sum_uint64_t(uint64_t *value);
QMP_status_t QMP_sum_float(float *value);
QMP_status_t QMP_sum_double(double *value);
QMP_status_t QMP_sum_double_extended(double *value);
QMP_status_t QMP_sum_long_double(long double *value);
QMP_status_t QMP_sum_float_array(float values[], int count);
QMP_status_t QMP_sum_double_array(double values[], int count);
QMP_status_t QMP_sum_long_double_array(long double values[], int count);
QMP_status_t QMP_min_float(float *value);
QMP_status_t QMP_min_double(double *value);
QMP_status_t QMP_max_float(float *value);
QMP_status_t QMP_max_double(double *value);
QMP_status_t QMP_xor_ulong(unsigned long *value);

QMP_status_t QMP_comm_sum_int(QMP_comm_t comm, int *value);
QMP_status_t QMP_comm_sum_uint64_t(QMP_comm_t comm, uint64_t *value);
QMP_status_t QMP_comm_sum_float(QMP_comm_t comm, float *value);
QMP_status_t QMP_comm_sum_double(QMP_comm_t comm, double *value);
QMP_status_t QMP_comm_sum_double_extended(QMP_comm_t comm, double *value);
QMP_status_t QMP_comm_sum_long_double(QMP_comm_t comm, long double *value);
QMP_status_t QMP_comm_sum_float_array(QMP_comm_t comm, float values[], int count);
QMP_status_t QMP_comm_sum_double_array(QMP_comm_t comm, double values[], int count);
QMP_status_t QMP_comm_sum_long_double_array(QMP_comm_t comm, long double values[], int count);
QMP_status_t QMP_comm_min_float(QMP_comm_t comm, float *value);
QMP_status_t QMP_comm_min_double(QMP_comm_t comm, double *value);
QMP_status_t QMP_comm_max_float(QMP_comm_t comm, float *value);
QMP_status_t QMP_comm_max_double(QMP_comm_t comm, double *value);
QMP_status_t QMP_comm_xor_ulong(QMP_comm_t comm, unsigned long *value);

/* Errors and output */

const char *QMP_error_string(QMP_status_t status);

/* Given NULL, these return the latest failure of any call on this node, as a status and as text. Given a handle, they
 * report QMP_SUCCESS, since a failed message ends the job. */
QMP_status_t QMP_get_error_number(QMP_msghandle_t handle);
const char *QMP_get_error_string(QMP_msghandle_t handle);

/* Each prints one line with a prefix that names the node, and returns the length of the text without that prefix.
 * QMP_error writes to standard error. */
int QMP_printf(const char *format, ...);
int QMP_fprintf(FILE *stream, const char *format, ...);
int QMP_info(const char *format, ...);
int QMP_error(const char *format, ...);

/* Each sets a level and returns the previous one. The level of QMP_verbose has no effect. A positive level of
 * QMP_profcontrol turns on the timing for QMP_get_total_qmp_time. */
int QMP_verbose(int level);
int QMP_profcontrol(int level);

/* QMP_time returns the seconds since 1970. QMP_get_total_qmp_time returns the seconds spent in starts, waits, tests and
 * collectives while the level of QMP_profcontrol was positive. */
double QMP_time(void);
double QMP_get_total_qmp_time(void);
void QMP_reset_total_qmp_time(void);

/* These return the version of QMP whose interface this library implements: "2.5.3" and 2005003. */
const char *QMP_version_str(void);
int QMP_version_int(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
