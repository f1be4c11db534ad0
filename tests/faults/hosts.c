/* hosts CASE: processes under the real conditions of containers and crashes. */
#include "backends.h"
#include "core/family.h"
#include "stamps.h"

#include <errno.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77 };

static void require(bool granted, const char *what)
{
    if (granted)
        return;
    printf("this machine doesn't allow %s: %s\n", what, strerror(errno));
    fflush(stdout);
    _exit(SKIPPED);
}

static void leave_mounts(void)
{
    require(unshare(CLONE_NEWNS) == 0 && mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0,
            "a mount namespace");
}

static void mount_shm(const char *size)
{
    leave_mounts();
    require(mount("tmpfs", "/dev/shm", "tmpfs", 0, size) == 0, "a private /dev/shm");
}

static void name_host(const char *name)
{
    require(unshare(CLONE_NEWUTS) == 0 && sethostname(name, strlen(name)) == 0, "a private host name");
}

static void forbid(unsigned call, unsigned action)
{
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {COUNT_OF(steps), steps};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0,
            "a seccomp filter");
}

static void forbid_process_vm(int rank)
{
    (void)rank;
    forbid(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
    forbid(SYS_process_vm_writev, SECCOMP_RET_KILL_PROCESS);
}

static void forbid_fallocate(int rank)
{
    if (rank == 1)
        forbid(SYS_fallocate, SECCOMP_RET_ERRNO | EPERM);
}

static void make_shm_read_only(int rank)
{
    if (rank != 1)
        return;
    leave_mounts();
    require(mount("none", "/dev/shm", "none", MS_REMOUNT | MS_BIND | MS_RDONLY, NULL) == 0, "a read-only mount");
}

static void name_apart(int rank)
{
    name_host(rank ? "n.b" : "n.a");
}

static void isolate_with_two_names(int rank)
{
    name_apart(rank);
    mount_shm("size=64m");
}

static void isolate_with_one_name(int rank)
{
    (void)rank;
    isolate_with_two_names(0);
}

typedef struct condition {
    const char *name;
    int (*run)(const struct condition *condition);
    const char *shm_size;      /* of a /dev/shm for the whole job */
    void (*prepare)(int rank); /* in each process, before it starts latcomm */
    int hosts;
    const char *message_reason, *plan_reason; /* for taking the backend; NULL if shared memory is expected */
    comm_switch_t shm;
    uint64_t first_stamp;
} condition_t;

static comm_t *open_under(const condition_t *condition, int rank)
{
    comm_t *comm = NULL;
    if (condition->prepare)
        condition->prepare(rank);
    OK(comm_init(NULL, NULL, &COMM_OPTIONS(.backend = socket_backend(), .shm = condition->shm, .timeout = 30), &comm));
    return comm;
}

static void check_route(const comm_t *comm, comm_route_t route, const char *reason)
{
    CHECK(reason ? route.kind == COMM_ROUTE_BACKEND && strstr(route.reason, reason) : route.kind == COMM_ROUTE_SHM,
          "the route is %s: %s", comm_route_name(route.kind), route.reason);
}

static int exchange_and_check_routes(int rank, void *arg)
{
    const condition_t *condition = arg;
    comm_t *comm = open_under(condition, rank);
    CHECK(comm_host_count(comm) == condition->hosts, "there are %d hosts", comm_host_count(comm));
    static const size_t sizes[] = {2 * MIB, COMM_SHM_MESSAGE_LIMIT + 8};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        ring_t ring = ring_create(comm, sizes[i]);
        comm_route_t route;
        OK(comm_route(comm, next_rank(comm), sizes[0], &route));
        check_route(comm, route, condition->message_reason);
        OK(comm_halo_route(ring.halo, COMM_FACE(0, +1), &route));
        check_route(comm, route, condition->plan_reason);
        OK(exchange_by_plan(&ring, 1));
        OK(exchange_by_messages(&ring, 2));
        OK(exchange_by_sum(&ring, 3));
        ring_free(&ring);
    }
    return comm_finalize(comm);
}

static int run_exchanges(const condition_t *condition)
{
    return run_processes(2, exchange_and_check_routes, (void *)condition);
}

/* Fields that fit are lent. The next ones are copied, and leave room for a later plan. */
static int lend_until_full(int rank, void *arg)
{
    enum { FIELDS = 12, BYTES = 1 << 20, FACE = 1 << 16 };
    comm_t *comm = open_under(arg, rank);
    comm_grid_t *grid;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    void *fields[FIELDS];
    for (int f = 0; f < FIELDS; f++) {
        OK(comm_barrier(comm));
        OK(comm_memory_allocate(comm, BYTES, &fields[f]));
        memset(fields[f], 2 * f + rank, BYTES);
    }
    comm_halo_t *halo;
    OK(comm_halo_create(grid, &COMM_HALO(.local = {BYTES / FACE}, .site_bytes = FACE, .ghosts = COMM_GHOSTS_IN_PLACE),
                        &halo));
    for (int f = 0; f < FIELDS; f += FIELDS - 1) {
        comm_view_t view;
        comm_route_t route;
        OK(comm_halo_start(halo, fields[f]));
        OK(comm_halo_wait(halo));
        OK(comm_halo_view(halo, 0, COMM_FACE(0, -1), &view));
        OK(comm_halo_route(halo, COMM_FACE(0, -1), &route));
        CHECK(((char *)view.base)[FACE - 1] == 2 * f + !rank, "field %d is wrong", f);
        CHECK(route.kind == COMM_ROUTE_SHM && view.in_place == !f && (!f || strstr(route.reason, "no room")),
              "field %d: %s, \"%s\"", f, comm_route_name(route.kind), route.reason);
        OK(comm_halo_release(halo));
    }
    for (int f = 0; f < FIELDS; f++)
        OK(comm_memory_free(comm, fields[f]));
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
    return comm_finalize(comm);
}

static int run_loans(const condition_t *condition)
{
    return run_processes(2, lend_until_full, (void *)condition);
}

static int (*const exchanges[])(ring_t *, uint64_t) = {exchange_by_plan, exchange_by_messages, exchange_by_sum};

static int exchange_for_a_while(int rank, void *arg)
{
    const condition_t *condition = arg;
    comm_t *comm = open_under(condition, rank);
    ring_t ring = ring_create(comm, 4 * KIB);
    for (unsigned i = 0; i < 600; i++)
        OK(exchanges[i % 3](&ring, condition->first_stamp + i));
    ring_free(&ring);
    return comm_finalize(comm);
}

static int run_two_jobs(const condition_t *condition)
{
    condition_t job = *condition;
    pid_t other = fork();
    job.first_stamp = other ? 0 : 1000000;
    int code = run_processes(2, exchange_for_a_while, &job), others_status = -1;
    if (other == 0)
        _exit(code);
    waitpid(other, &others_status, 0);
    return code || others_status;
}

/* The victim's child outlives it, with copies of all its descriptors. Its parent hasn't yet waited for it. */
static int lose_rank_1(int rank, void *arg)
{
    const condition_t *condition = arg;
    comm_t *comm = open_under(condition, rank);
    ring_t ring = ring_create(comm, 256 * KIB);
    int (*exchange)(ring_t *, uint64_t) = exchanges[condition->first_stamp];
    OK(exchange(&ring, 0));
    if (rank == 1) {
        if (exchange == exchange_by_sum && fork() == 0) {
            close(STDOUT_FILENO);
            close(STDERR_FILENO);
            sleep(3);
            _exit(0);
        }
        started_send(comm, comm_contiguous(ring.field, 256 * KIB), 0, 1);
        raise(SIGKILL);
    }
    lc_settings(comm)->timeout = 2;
    FAILS(exchange(&ring, 1), COMM_ERR_PEER, "rank 1");
    CHECK(strstr(comm_error(), "has died"), "%s", comm_error());
    return 0;
}

static int run_kills(const condition_t *condition)
{
    condition_t job = *condition;
    for (job.first_stamp = 0; job.first_stamp < COUNT_OF(exchanges); job.first_stamp++) {
        int code = run_processes(2, lose_rank_1, &job);
        if (code != KILLED)
            return code ? code : 1;
    }
    return 0;
}

/* Rank 2 never lets rank 0's wait stand still, which is otherwise awaited before a peer is given up. */
static int lose_rank_1_amid_traffic(int rank, void *arg)
{
    comm_t *comm = open_under(arg, rank);
    comm_buffer_t nothing = comm_contiguous(NULL, 0);
    OK(comm_barrier(comm));
    if (rank == 1)
        raise(SIGKILL);
    comm_request_t *from_other = started_recv(comm, nothing, 2 - rank, 0);
    for (bool told_to_stop = rank == 0; !told_to_stop;) {
        finish_request(comm, started_send(comm, nothing, 0, 1));
        usleep(5000);
        OK(comm_test(from_other, &told_to_stop));
    }
    if (rank == 2)
        return 0;
    lc_settings(comm)->timeout = 2;
    FAILS(comm_wait(started_recv(comm, nothing, 1, 0)), COMM_ERR_PEER, "has died");
    finish_request(comm, started_send(comm, nothing, 2, 0));
    return 0;
}

static int run_kill_amid_traffic(const condition_t *condition)
{
    return run_processes(3, lose_rank_1_amid_traffic, (void *)condition) != KILLED;
}

static void die(int signal)
{
    (void)signal;
    raise(SIGKILL);
}

/* Rank 1 dies half way through copying a message, from or into rank 0's library memory, on a page that it has locked.
 */
static int lose_rank_1_while_it_copies(int rank, void *arg)
{
    const condition_t *condition = arg;
    comm_t *comm = open_under(condition, rank);
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = 32 * page;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (rank == 0)
        OK(comm_memory_allocate(comm, bytes, &memory));
    bool sends = (uint64_t)rank == condition->first_stamp;
    comm_request_t *request = (sends ? declared_send : declared_recv)(comm, comm_contiguous(memory, bytes), !rank, 0);
    OK(comm_barrier(comm));
    if (rank == 1) {
        signal(SIGSEGV, die);
        mprotect((char *)memory + bytes / 2, page, PROT_NONE);
        usleep(50000);
    }
    OK(comm_start(request));
    if (rank == 0)
        usleep(300000);
    /* If rank 1 was very late, a send may have gone through the ring after all, and is then complete. */
    int status = comm_wait(request);
    CHECK((status == COMM_ERR_PEER && strstr(comm_error(), "has died")) || (sends && status == COMM_OK), "%s",
          comm_error());
    OK(comm_request_free(request));
    OK(comm_memory_free(comm, memory));
    return 0;
}

static int run_kills_while_copying(const condition_t *condition)
{
    condition_t job = *condition;
    for (job.first_stamp = 0; job.first_stamp < 2; job.first_stamp++)
        if (run_processes(2, lose_rank_1_while_it_copies, &job) != KILLED)
            return 1;
    return 0;
}

#define BOTH(reason) .message_reason = (reason), .plan_reason = (reason)

static const condition_t conditions[] = {
    {"no_room", run_exchanges, "size=64k", .hosts = 1, BOTH("No space left on device")},
    {"room_runs_out", run_exchanges, "size=2m", .hosts = 1, .plan_reason = "no room in shared memory"},
    {"no_room_for_fields", run_loans, .shm_size = "size=16m"},
    {"read_only_on_one_rank", run_exchanges, "size=64m", make_shm_read_only, .hosts = 1,
     BOTH("rank 1 can't open a file in /dev/shm: Read-only")},
    {"no_process_vm", run_exchanges, "size=128m", forbid_process_vm, .hosts = 1},
    {"no_fallocate", run_exchanges, NULL, forbid_fallocate, .hosts = 1, BOTH("rank 1 can't reserve shared memory")},
    {"two_names", run_exchanges, NULL, isolate_with_two_names, .hosts = 2, BOTH("another host")},
    {"one_name", run_exchanges, NULL, isolate_with_one_name, .hosts = 2, BOTH("another host")},
    {"two_names_one_memory", run_exchanges, "size=128m", name_apart, .hosts = 1},
    {"two_jobs", run_two_jobs, .shm_size = "size=64m"},
    {"sigkill_leaves_nothing", run_kills, .shm_size = "size=64m"},
    {"sigkill_without_shm", run_kills, .shm = COMM_OFF},
    {"sigkill_while_copying", run_kills_while_copying, .shm = COMM_ON},
    {"sigkill_amid_traffic", run_kill_amid_traffic, .shm = COMM_ON},
};

int main(int argc, char **argv)
{
    const comm_t *comm = NULL;
    const condition_t *condition = conditions;
    while (argc == 2 && condition < conditions + COUNT_OF(conditions) && strcmp(condition->name, argv[1]) != 0)
        condition++;
    CHECK(argc == 2 && condition < conditions + COUNT_OF(conditions), "name one case");
    if (condition->shm_size)
        mount_shm(condition->shm_size);
    else if (condition->prepare && condition->hosts > 1)
        leave_mounts(); /* to be skipped at once, rather than by one rank */
    int code = condition->run(condition);
    glob_t left;
    CHECK(!condition->shm_size || glob("/dev/shm/*", 0, NULL, &left) == GLOB_NOMATCH, "a file is left in /dev/shm");
    return code;
}
