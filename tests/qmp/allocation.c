/* QMP_allocate_memory. */
#include "cases.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

typedef struct {
    QMP_mem_t *memory;
    size_t bytes;
    int seed;
} block_t;

static block_t filled(size_t bytes, size_t alignment, int seed)
{
    block_t block = {QMP_allocate_aligned_memory(bytes, alignment, QMP_MEM_DEFAULT), bytes, seed};
    unsigned char *data = QMP_get_memory_pointer(block.memory);
    CHECK(data && (!alignment || (uintptr_t)data % alignment == 0));
    for (size_t i = 0; i < bytes; i++)
        data[i] = pattern_at(i, seed);
    return block;
}

static void check_and_free(block_t block)
{
    CHECK(has_pattern(QMP_get_memory_pointer(block.memory), block.bytes, block.seed));
    QMP_free_memory(block.memory);
}

/* Live blocks keep their patterns, so none overlap. */
static void *churn(void *seed)
{
    enum { LIVE = 40, ROUNDS = 400 };
    static const size_t alignments[] = {QMP_ALIGN_DEFAULT, QMP_ALIGN_ANY, 8, 24, 128, 4096};
    block_t blocks[LIVE];
    unsigned state = *(unsigned *)seed;
    for (int i = 0; i < ROUNDS; i++) {
        int place = i < LIVE ? i : rand_r(&state) % LIVE;
        if (i >= LIVE)
            check_and_free(blocks[place]);
        size_t limit = (size_t)4 << rand_r(&state) % 17, bytes = (size_t)rand_r(&state) % limit;
        blocks[place] = filled(bytes, alignments[rand_r(&state) % 6], rand_r(&state));
    }
    for (int i = 0; i < LIVE; i++)
        check_and_free(blocks[i]);
    return NULL;
}

static void pass_blocks(size_t bytes)
{
    block_t out = filled(bytes, QMP_ALIGN_DEFAULT, node), in = filled(bytes, QMP_ALIGN_DEFAULT, 99);
    pass_on(QMP_declare_msgmem(QMP_get_memory_pointer(out.memory), bytes),
            QMP_declare_msgmem(QMP_get_memory_pointer(in.memory), bytes));
    in.seed = previous;
    check_and_free(in);
    check_and_free(out);
}

/* The real QMP calls malloc, so this works there at any thread level. */
CASE(threads_allocate_beside_messages, ANY_QMP)
{
    unsigned seeds[] = {1, 2, 3};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, &seeds[i]) == 0);
    for (size_t bytes = 1; bytes < 6 * MIB; bytes *= 9)
        pass_blocks(bytes);
    churn(&seeds[2]);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

CASE(allocation_overflows, DIFFERENCE)
{
    CHECK(!QMP_allocate_memory(SIZE_MAX - 8) && QMP_get_error_number(NULL) == QMP_NOMEM_ERR);
    CHECK(!QMP_allocate_aligned_memory(8, SIZE_MAX - 100, QMP_MEM_DEFAULT));
}

/* The sender frees its started handle and its block, and fills the next block, before the receive starts. */
CASE(block_is_freed_behind_its_send, DIFFERENCE)
{
    enum { BYTES = 20000 };
    if (nodes == 1 || getenv("COMM_QMP_PLAIN") || getenv("COMM_RANKS_PER_HOST")) {
        puts("skipped block_is_freed_behind_its_send: it needs nodes that all share memory");
        return;
    }
    block_t out = filled(BYTES, QMP_ALIGN_DEFAULT, node), in = filled(BYTES, QMP_ALIGN_DEFAULT, 99);
    QMP_msgmem_t memory[] = {QMP_declare_msgmem(QMP_get_memory_pointer(out.memory), BYTES),
                             QMP_declare_msgmem(QMP_get_memory_pointer(in.memory), BYTES)};
    QMP_msghandle_t send = QMP_declare_send_to(memory[0], next, 0);
    QMP_msghandle_t receive = QMP_declare_receive_from(memory[1], previous, 0);
    OK(QMP_start(send));
    QMP_free_msghandle(send);
    check_and_free(out);
    check_and_free(filled(BYTES, QMP_ALIGN_DEFAULT, 98));
    OK(QMP_barrier());
    OK(QMP_start(receive));
    OK(QMP_wait(receive));
    QMP_free_msghandle(receive);
    QMP_free_msgmem(memory[0]);
    QMP_free_msgmem(memory[1]);
    in.seed = previous;
    check_and_free(in);
}

/* libqmp copies a send of this size only if it is in ordinary memory. */
CASE(large_send_changes_its_kind_of_memory, ANY_QMP)
{
    enum { BYTES = 4 * MIB + 8 };
    block_t block = filled(BYTES, QMP_ALIGN_DEFAULT, node);
    unsigned char *ordinary = patterned(BYTES, node + 50), *in = patterned(BYTES, 99);
    void *sources[] = {QMP_get_memory_pointer(block.memory), ordinary};
    QMP_msgmem_t memory[] = {QMP_declare_msgmem(sources[0], BYTES), QMP_declare_msgmem(in, BYTES)};
    QMP_msghandle_t both[] = {QMP_declare_receive_from(memory[1], previous, 0),
                              QMP_declare_send_to(memory[0], next, 0)};
    for (int i = 0; i < 3; i++) {
        OK(QMP_start(both[0]));
        OK(QMP_start(both[1]));
        OK(QMP_wait_all(both, 2));
        CHECK(has_pattern(in, BYTES, previous + 50 * (i % 2)));
        OK(QMP_change_address(both[1], sources[(i + 1) % 2]));
    }
    for (int i = 0; i < 2; i++) {
        QMP_free_msghandle(both[i]);
        QMP_free_msgmem(memory[i]);
    }
    check_and_free(block);
    free(ordinary);
    free(in);
}

static bool is_shared(QMP_mem_t *memory)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    uintptr_t address = (uintptr_t)QMP_get_memory_pointer(memory);
    bool shared = false;
    for (char line[1024], *rest; fgets(line, sizeof line, maps);)
        if (strtoull(line, &rest, 16) <= address && address < strtoull(rest + 1, &rest, 16))
            shared = rest[4] == 's';
    fclose(maps);
    return shared;
}

static size_t resident_bytes(void)
{
    char line[256], *rest = NULL;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(line, sizeof line, file) && strtoull(line, &rest, 10));
    fclose(file);
    return strtoull(rest, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static long page_faults(void)
{
    struct rusage usage = {0};
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_minflt;
}

static QMP_mem_t *touched(size_t bytes)
{
    QMP_mem_t *memory = QMP_allocate_memory(bytes);
    CHECK(memory);
    memset(QMP_get_memory_pointer(memory), 1, bytes);
    return memory;
}

/* Memory that went back to the system would fault when it is touched again. */
CASE(blocks_are_shared_and_reused, ALONE)
{
    enum { ROUNDS = 100 };
    for (size_t bytes = 100; bytes < MIB; bytes *= 8) {
        QMP_mem_t *first = touched(bytes);
        CHECK(is_shared(first));
        QMP_free_memory(first);
        long before = page_faults();
        for (int i = 0; i < ROUNDS; i++)
            QMP_free_memory(touched(bytes));
        CHECK(page_faults() - before < ROUNDS / 2);
    }
}

/* Each family would map a file of its own. */
CASE(one_shared_segment, ALONE)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    char first[1024] = "";
    for (char line[1024]; fgets(line, sizeof line, maps);) {
        const char *name = strstr(line, "/latcomm-");
        if (!name || !strstr(line, "(deleted)"))
            continue;
        if (!*first)
            snprintf(first, sizeof first, "%s", name);
        CHECK(strcmp(first, name) == 0);
    }
    fclose(maps);
    CHECK(*first && thread_level == QMP_THREAD_MULTIPLE);
}

CASE(freed_memory_goes_back, ALONE)
{
    enum { KEPT = 64 * MIB, TOTAL = 100 * MIB, SLACK = 8 * MIB, SMALLEST = 10000 };
    static const size_t sizes[] = {SMALLEST, 3 * MIB, TOTAL / 2, TOTAL};
    static QMP_mem_t *blocks[TOTAL / SMALLEST];
    size_t before = resident_bytes();
    for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++) {
        for (size_t i = 0; i < TOTAL / sizes[s]; i++)
            blocks[i] = touched(sizes[s]);
        CHECK(resident_bytes() > before + KEPT + SLACK);
        for (size_t i = 0; i < TOTAL / sizes[s]; i++)
            QMP_free_memory(blocks[i]);
        CHECK(resident_bytes() < before + KEPT + SLACK);
    }
}

/* The child allocates, and then frees enough to give pieces back, as its static objects might when it exits. */
CASE(child_leaves_the_parents_blocks_alone, ALONE)
{
    enum { BYTES = 1000 };
    QMP_mem_t *large[] = {QMP_allocate_memory(40 * MIB), QMP_allocate_memory(40 * MIB)};
    block_t block = filled(BYTES, QMP_ALIGN_DEFAULT, 1);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        QMP_free_memory(block.memory);
        check_and_free(filled(BYTES, QMP_ALIGN_DEFAULT, 2));
        for (int i = 0; i < 2; i++)
            QMP_free_memory(large[i]);
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    check_and_free(block);
    for (int i = 0; i < 2; i++)
        QMP_free_memory(large[i]);
}

/* Run it under a limit on the size of files, which leaves each node a few megabytes of shared memory. */
CASE(allocation_without_room, ALONE)
{
    enum { BLOCKS = 24 };
    block_t blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = filled(MIB, QMP_ALIGN_DEFAULT, i);
    CHECK(is_shared(blocks[0].memory) && !is_shared(blocks[BLOCKS - 1].memory));
    pass_blocks(MIB);
    QMP_finalize_msg_passing();
    for (int i = 0; i < BLOCKS; i++)
        check_and_free(blocks[i]);
    exit(0);
}

static block_t before_init, statics[3];

__attribute__((constructor)) static void allocate_before_init(void)
{
    before_init = filled(1000, QMP_ALIGN_DEFAULT, 5);
}

CASE(blocks_outlive_qmp, ANY_QMP)
{
    for (int i = 0; i < 3; i++)
        statics[i] = filled(i ? 1000 : 2 * MIB, QMP_ALIGN_DEFAULT, i);
}

__attribute__((destructor)) static void free_after_finalize(void)
{
    check_and_free(before_init);
    block_t late = filled(1000, QMP_ALIGN_DEFAULT, 7);
    for (int i = 0; i < 3; i++)
        if (statics[i].memory)
            check_and_free(statics[i]);
    check_and_free(late);
    check_and_free(filled(2 * MIB, QMP_ALIGN_DEFAULT, 8));
}
