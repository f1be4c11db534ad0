/* memory CASE: what shared memory costs and how it behaves, as the kernel sees it. */
#include "backends.h"
#include "core/family.h"
#include "traffic.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77, FIELD_BYTES = 4 * MIB, FACE_BYTES = 256 * KIB };

static void require(bool granted, const char *what)
{
    if (granted)
        return;
    printf("this machine doesn't allow %s: %s\n", what, strerror(errno));
    fflush(stdout);
    _exit(SKIPPED);
}

/* The bytes of the mappings in this rank's segment that have a flag of /proc/self/smaps, or lack it. */
static size_t bytes_with_flag(const comm_t *comm, const char *flag, bool has)
{
    const lc_segment_t *segment = lc_segment(comm);
    FILE *maps = fopen("/proc/self/smaps", "r");
    CHECK(maps, "can't read /proc/self/smaps");
    size_t bytes = 0, start = 0, end = 0;
    for (char line[4096], *rest; fgets(line, sizeof line, maps);) {
        size_t number = strtoul(line, &rest, 16);
        if (*rest == '-') {
            start = number;
            end = strtoul(rest + 1, NULL, 16);
        } else if (strncmp(line, "VmFlags:", 8) == 0 && (strstr(line, flag) != NULL) == has &&
                   start - (uintptr_t)segment->base < segment->slice_bytes * (size_t)segment->members) {
            bytes += end - start;
        }
    }
    fclose(maps);
    return bytes;
}

static size_t shm_in_use(const comm_t *comm)
{
    struct statvfs system;
    CHECK(statvfs("/dev/shm", &system) == 0, "%s", strerror(errno));
    return (system.f_blocks - system.f_bfree) * system.f_frsize;
}

/* Lends a new field to the other rank, and reads the other's. */
static unsigned char *lend_field(comm_t *comm, size_t bytes)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    comm_view_t view;
    unsigned char *field;
    OK(comm_memory_allocate(comm, bytes, (void **)&field));
    CHECK(field[0] == 0 && memcmp(field, field + 1, bytes - 1) == 0, "the field isn't zeroed");
    memset(field, 1 + comm_rank(comm), bytes);
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    OK(comm_halo_create(
        grid,
        &COMM_HALO(.local = {(int)(bytes / FACE_BYTES)}, .site_bytes = FACE_BYTES, .ghosts = COMM_GHOSTS_IN_PLACE),
        &halo));
    OK(comm_halo_start(halo, field));
    OK(comm_halo_wait(halo));
    OK(comm_halo_view(halo, 0, COMM_FACE(0, -1), &view));
    CHECK(view.in_place && ((char *)view.base)[FACE_BYTES - 1] == 2 - comm_rank(comm), "the face wasn't lent");
    OK(comm_halo_release(halo));
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
    return field;
}

/* Whatever is readable is filled in by mlockall and by valgrind, and whatever lacks "dd" by a core dump. */
static int check_exposure(comm_t *comm)
{
    size_t idle = bytes_with_flag(comm, " rd", true);
    CHECK(idle > 0 && idle < 4 * MIB, "%zu bytes are readable after start-up", idle);
    OK(comm_barrier(comm));
    unsigned char *field = lend_field(comm, 4 * FIELD_BYTES);
    size_t readable = bytes_with_flag(comm, " rd", true), dumped = bytes_with_flag(comm, " dd", false);
    size_t own = (lc_has_thread_ranks(comm) ? 2U : 1U) * 4 * FIELD_BYTES;
    CHECK(readable >= 8 * FIELD_BYTES && readable < 10 * FIELD_BYTES, "%zu bytes are readable", readable);
    CHECK(dumped >= own && dumped < own + MIB, "%zu bytes would be dumped", dumped);
    for (int i = 0; i < 2; i++) { /* the second time round, each rank sees that the other has freed its field */
        OK(comm_barrier(comm));
        OK(comm_memory_free(comm, field));
        OK(comm_barrier(comm));
        OK(comm_memory_allocate(comm, 1, (void **)&field));
    }
    OK(comm_barrier(comm));
    readable = bytes_with_flag(comm, " rd", true);
    CHECK(readable < 4 * MIB, "%zu bytes are still readable", readable);
    CHECK(bytes_with_flag(comm, " dd", false) == 0, "freed memory would be dumped");
    return comm_memory_free(comm, field);
}

static void lock_memory(void)
{
    struct rlimit unlimited = {RLIM_INFINITY, RLIM_INFINITY};
    setrlimit(RLIMIT_MEMLOCK, &unlimited);
    require(mlockall(MCL_CURRENT | MCL_FUTURE) == 0, "locking memory");
    void *probe = mmap(NULL, 1U << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(probe != MAP_FAILED, "locking a gigabyte");
    munmap(probe, 1U << 30);
}

static int check_locked(comm_t *comm)
{
    for (int round = 0; round < 2; round++) {
        lock_memory();
        unsigned char *field = lend_field(comm, FIELD_BYTES);
        lock_memory();
        CHECK(shm_in_use(comm) < 4 * FIELD_BYTES, "%zu bytes of /dev/shm are in use", shm_in_use(comm));
        struct rusage usage;
        getrusage(RUSAGE_SELF, &usage);
        CHECK(usage.ru_maxrss < 200 * KIB, "%ld KiB are resident", usage.ru_maxrss);
        OK(comm_barrier(comm));
        OK(comm_memory_free(comm, field));
    }
    return COMM_OK;
}

/* The header says that a child shares a field with its parent exactly where ranks are processes. */
static int check_fork(comm_t *comm)
{
    if (comm_rank(comm) != 0)
        return COMM_OK;
    char *field, byte = 0;
    int written[2], status = 0;
    OK(comm_memory_allocate(comm, 1, (void **)&field));
    CHECK(pipe(written) == 0, "%s", strerror(errno));
    *field = 1;
    pid_t child = fork();
    if (child == 0)
        _exit(read(written[0], &byte, 1) == 1 ? *(volatile char *)field : 0);
    *field = 2;
    CHECK(write(written[1], &byte, 1) == 1 && waitpid(child, &status, 0) == child, "%s", strerror(errno));
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == (lc_has_thread_ranks(comm) ? 1 : 2), "status %#x", status);
    return comm_memory_free(comm, field);
}

typedef struct {
    const char *name;
    int (*check)(comm_t *comm);
    bool locks;
} case_t;

static int run_rank(comm_t *comm, void *test)
{
    OK(((const case_t *)test)->check(comm));
    return comm_barrier(comm);
}

static int run_process(int rank, void *test)
{
    (void)rank;
    if (((const case_t *)test)->locks)
        lock_memory();
    return comm_run(NULL, NULL, &COMM_OPTIONS(.backend = socket_backend(), .timeout = 30), run_rank, test);
}

int main(int argc, char **argv)
{
    const comm_t *comm = NULL;
    case_t cases[] = {{"exposure", check_exposure, false}, {"locked", check_locked, true}, {"fork", check_fork, false}};
    case_t *test = cases;
    while (argc == 2 && test < cases + COUNT_OF(cases) && strcmp(test->name, argv[1]) != 0)
        test++;
    CHECK(argc == 2 && test < cases + COUNT_OF(cases), "name one case");
    if (test->locks) { /* both limits keep a failure from filling the machine */
        require(unshare(CLONE_NEWNS) == 0 && mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0 &&
                    mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64m") == 0,
                "a private /dev/shm");
        require(setrlimit(RLIMIT_AS, &(struct rlimit){4UL << 30, 4UL << 30}) == 0, "a limit on addresses");
    }
    int code = run_processes(2, run_process, test);
    if (code == 0 && test->locks)
        lock_memory();
    return code ? code : comm_run(NULL, NULL, &COMM_OPTIONS(.ranks = 2, .timeout = 30), run_rank, test);
}
