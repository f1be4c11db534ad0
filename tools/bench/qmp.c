/* A QMP program on libqmp, against persistent MPI: two faces each way, in buffers from QMP_allocate_memory. */
#include "bench.h"

#include <mpi.h>
#include <qmp.h>
#include <stdlib.h>

enum { FACES = 2, BUFFERS = 2 * FACES, LARGEST_QUICK = 6 << 10 };

/* The row starts and ends libqmp once for each thread level, while the job's MPI keeps running. So the linker redirects
 * two of libqmp's MPI calls to the wrappers below. MPI_Finalize does nothing, so that ending libqmp leaves MPI running.
 * MPI_Query_thread reports MPI_THREAD_MULTIPLE, so that libqmp can be timed with its locks although MPI, which is also
 * the baseline, runs without any. */
static bool is_in_qmp;

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's names */
int __real_MPI_Finalize(void), __wrap_MPI_Finalize(void);
int __real_MPI_Query_thread(int *level), __wrap_MPI_Query_thread(int *level);

int __wrap_MPI_Finalize(void)
{
    return is_in_qmp ? MPI_SUCCESS : __real_MPI_Finalize();
}

int __wrap_MPI_Query_thread(int *level)
{
    *level = MPI_THREAD_MULTIPLE;
    return is_in_qmp ? MPI_SUCCESS : __real_MPI_Query_thread(level);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

/* The buffers and requests of one case. Each array of BUFFERS entries has the ghosts first, and then the faces. */
typedef struct {
    const bench_t *bench;
    size_t bytes;
    void *for_qmp[BUFFERS], *for_mpi[BUFFERS];
    QMP_msghandle_t all;
    MPI_Request requests[BUFFERS];
} qmp_faces_t;

static uint64_t word_of(uint64_t stamp, int rank, int face)
{
    return (stamp * 2 + (uint64_t)rank) * FACES + (uint64_t)face;
}

static void produce(const qmp_faces_t *faces, void *const *buffers, uint64_t stamp)
{
    for (int face = 0; face < FACES; face++)
        write_lines(buffers[FACES + face], faces->bytes, word_of(stamp, faces->bench->rank, face));
}

static void consume(const qmp_faces_t *faces, void *const *buffers, uint64_t stamp)
{
    for (int face = 0; face < FACES; face++)
        check_lines(faces->bench, buffers[face], faces->bytes,
                    word_of(stamp, 1 - faces->bench->rank, face) * (faces->bytes / CACHE_LINE));
}

static void qmp_step(void *state, uint64_t stamp)
{
    const qmp_faces_t *faces = state;
    produce(faces, faces->for_qmp, stamp);
    QMP_start(faces->all);
    QMP_wait(faces->all);
    consume(faces, faces->for_qmp, stamp);
}

static void mpi_step(void *state, uint64_t stamp)
{
    qmp_faces_t *faces = state;
    MPI_Status statuses[BUFFERS];
    produce(faces, faces->for_mpi, stamp);
    MPI_Startall(BUFFERS, faces->requests);
    MPI_Waitall(BUFFERS, faces->requests, statuses);
    consume(faces, faces->for_mpi, stamp);
}

static void time_faces(bench_t *bench, const char *title, size_t bytes)
{
    static const way_t ways[] = {{"libqmp", OURS, qmp_step}, {"mpi", BASELINE, mpi_step}, {0}};
    qmp_faces_t faces = {.bench = bench, .bytes = bytes};
    QMP_mem_t *blocks[BUFFERS];
    QMP_msgmem_t memories[BUFFERS];
    QMP_msghandle_t handles[BUFFERS];
    for (int i = 0; i < BUFFERS; i++) {
        blocks[i] = QMP_allocate_memory(bytes);
        if (!blocks[i])
            bench_fail(bench, "out of memory for %zu bytes", bytes);
        faces.for_qmp[i] = QMP_get_memory_pointer(blocks[i]);
        faces.for_mpi[i] = bench_allocate_huge(bench, bytes);
        memories[i] = QMP_declare_msgmem(faces.for_qmp[i], bytes);
        int face = i % FACES, sign = face ? -1 : 1, peer = 1 - bench->rank;
        if (i < FACES) {
            handles[i] = QMP_declare_receive_relative(memories[i], 0, -sign, 0);
            MPI_Recv_init(faces.for_mpi[i], (int)bytes, MPI_BYTE, peer, face, MPI_COMM_WORLD, &faces.requests[i]);
        } else {
            handles[i] = QMP_declare_send_relative(memories[i], 0, sign, 0);
            MPI_Send_init(faces.for_mpi[i], (int)bytes, MPI_BYTE, peer, face, MPI_COMM_WORLD, &faces.requests[i]);
        }
    }
    faces.all = QMP_declare_multiple(handles, BUFFERS);
    compare_ways(bench, title, bytes, ways, &faces);
    QMP_free_msghandle(faces.all);
    for (int i = 0; i < BUFFERS; i++) {
        MPI_Request_free(&faces.requests[i]);
        QMP_free_msgmem(memories[i]);
        QMP_free_memory(blocks[i]);
        free(faces.for_mpi[i]);
    }
}

static void time_level(bench_t *bench, const char *title, QMP_thread_level_t level)
{
    /* Half spinors on the faces of 2^4 to 24^4 sites, and one size beyond COMM_SHM_MESSAGE_LIMIT. */
    static const size_t sizes[] = {768, 6 << 10, 48 << 10, 384 << 10, 1296 << 10, 6 << 20};
    QMP_thread_level_t provided = QMP_THREAD_SINGLE;
    is_in_qmp = true;
    QMP_init_msg_passing(NULL, NULL, level, &provided);
    if (provided < level || QMP_declare_logical_topology(&bench->size, 1) != QMP_SUCCESS)
        bench_fail(bench, "libqmp doesn't start at %s", title);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes && (!bench->quick || sizes[i] <= LARGEST_QUICK); i++)
        time_faces(bench, title, sizes[i]);
    QMP_finalize_msg_passing();
    is_in_qmp = false;
}

void bench_qmp(bench_t *bench)
{
    time_level(bench, "FUNNELED", QMP_THREAD_FUNNELED);
    time_level(bench, "MULTIPLE", QMP_THREAD_MULTIPLE);
}
