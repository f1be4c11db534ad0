/* QMP_allocate_memory, on top of comm_memory_allocate.
 *
 * Programs allocate and free a buffer for nearly every message, and each of latcomm's allocations costs system calls
 * and zeroed pages. So sizes are rounded up to size classes, and blocks are cut from slabs. A slab is one allocation of
 * latcomm's, which holds many small blocks of one class or one large block. A slab with no block in use is "idle", and
 * is kept for reuse, up to a limit on the total.
 *
 * The real QMP calls malloc, which any thread may do at any thread level. The slabs therefore have a lock of their own.
 * If a new slab is needed but the thread may not call latcomm just now, its block comes from malloc. */
#include "allocator.h"

#include <stdlib.h>

enum {
    UNIT = 128, /* block sizes are multiples of this, so that two cores never write to one pair of cache lines */
    SLAB_ALIGNMENT = 64,
    CLASS_BITS = 3, /* eight size classes for each power of two */
    SIZE_CLASSES = 64 << CLASS_BITS,
    SLAB_BYTES = 128 << 10,
    MOST_IDLE_BYTES = 64 << 20
};

typedef struct lc_qmp_slab slab_t;

typedef struct {
    slab_t *next, **previous;
} slab_link_t;

struct lc_qmp_slab {
    /* The slab is in the list with_room[size_class] while it has a free block, and otherwise in the list `full`. */
    slab_link_t link;
    QMP_mem_t *free;
    int live, size_class;
    char *memory;
    size_t bytes, block_bytes;
    uint64_t idle_since; /* the value of `idle_clock` when the slab last became idle */
    QMP_mem_t blocks[];
};

/* This lock guards the slabs and the variables below. */
static lc_qmp_mutex_t slab_lock = {.mutex = PTHREAD_MUTEX_INITIALIZER};
static slab_t *with_room[SIZE_CLASSES], *full;
static size_t idle_bytes, idle_limit = MOST_IDLE_BYTES;
static uint64_t idle_clock;
static bool is_open;

/* Returns the size class for a block of *bytes, and rounds *bytes up to the size of that class's blocks. */
static inline int size_class_of(size_t *bytes)
{
    size_t units = *bytes ? (*bytes - 1) / UNIT : 0;
    int shift = 63 - __builtin_clzll(units | 1U << CLASS_BITS) - CLASS_BITS;
    *bytes = (((units >> shift) + 1) << shift) * UNIT;
    return (shift << CLASS_BITS) + (int)(units >> shift);
}

static void unlink_slab(slab_t *slab)
{
    *slab->link.previous = slab->link.next;
    if (slab->link.next)
        slab->link.next->link.previous = slab->link.previous;
}

static void link_slab(slab_t **list, slab_t *slab)
{
    slab->link = (slab_link_t){*list, list};
    if (*list)
        (*list)->link.previous = &slab->link.next;
    *list = slab;
}

/* Returns whether this thread may call latcomm now. If so, it must call leave_latcomm afterwards. `has_lock` says that
 * the thread already holds QMP's lock. The function never waits for that lock: its holder may be waiting for another
 * node, or may be this very thread, if the program allocates inside its function for QMP_binary_reduction. */
static bool enter_latcomm(bool has_lock)
{
    if (!is_open || has_lock)
        return is_open;
    return lc_qmp.threaded ? lc_qmp_try_lock() : lc_qmp_is_main_thread();
}

static void leave_latcomm(bool has_lock)
{
    if (!has_lock)
        lc_qmp_unlock();
}

static __attribute__((noinline)) slab_t *add_slab(int size_class, size_t block_bytes, bool has_lock)
{
    if (!enter_latcomm(has_lock))
        return NULL;
    size_t count = block_bytes < SLAB_BYTES ? SLAB_BYTES / block_bytes : 1;
    slab_t *slab = malloc(sizeof *slab + count * sizeof *slab->blocks);
    void *memory = NULL;
    bool made = slab && comm_memory_allocate(lc_qmp.root, count * block_bytes, &memory) == COMM_OK;
    leave_latcomm(has_lock);
    if (!made) {
        free(slab);
        return NULL;
    }
    *slab = (slab_t){.free = slab->blocks,
                     .size_class = size_class,
                     .memory = memory,
                     .bytes = count * block_bytes,
                     .block_bytes = block_bytes};
    for (size_t i = 0; i < count; i++)
        slab->blocks[i] = (QMP_mem_t){.slab = slab, .next_free = i + 1 < count ? &slab->blocks[i + 1] : NULL};
    link_slab(&with_room[size_class], slab);
    idle_bytes += slab->bytes;
    return slab;
}

static void remove_idle_slab(slab_t *slab)
{
    unlink_slab(slab);
    idle_bytes -= slab->bytes;
    (void)comm_memory_free(lc_qmp.root, slab->memory);
    free(slab);
}

static int by_age(const void *left, const void *right)
{
    const slab_t *a = *(slab_t *const *)left, *b = *(slab_t *const *)right;
    return (a->idle_since > b->idle_since) - (a->idle_since < b->idle_since);
}

/* Frees the slabs that have been idle for longest. It goes on until the idle memory is well below its limit, so that
 * this search is rarely needed. */
static __attribute__((noinline)) void trim(bool has_lock)
{
    if (!enter_latcomm(has_lock))
        return;
    size_t count = 0;
    /* No slab is smaller than SLAB_BYTES / 2, which bounds the number of idle slabs. */
    slab_t **idle = malloc(idle_bytes / (SLAB_BYTES / 2) * sizeof(slab_t *));
    for (int size_class = 0; idle && size_class < SIZE_CLASSES; size_class++)
        for (slab_t *slab = with_room[size_class]; slab; slab = slab->link.next)
            if (!slab->live)
                idle[count++] = slab;
    if (count)
        qsort((void *)idle, count, sizeof(slab_t *), by_age);
    for (size_t i = 0; i < count && idle_bytes > idle_limit - MOST_IDLE_BYTES / 4; i++)
        remove_idle_slab(idle[i]);
    free((void *)idle);
    leave_latcomm(has_lock);
}

/* Returns a free block of at least `bytes`, from a new slab if need be. Returns NULL if no slab has room and none can
 * be made. */
static inline QMP_mem_t *take_from_slab(size_t bytes, bool has_lock)
{
    int size_class = size_class_of(&bytes);
    QMP_mem_t *block = NULL;
    lc_qmp_mutex_take(&slab_lock, true);
    slab_t *slab = is_open && with_room[size_class] ? with_room[size_class] : add_slab(size_class, bytes, has_lock);
    if (slab) {
        block = slab->free;
        block->data = slab->memory + (size_t)(block - slab->blocks) * slab->block_bytes;
        slab->free = block->next_free;
        if (slab->live++ == 0)
            idle_bytes -= slab->bytes;
        if (!slab->free) {
            unlink_slab(slab);
            link_slab(&full, slab);
        }
    }
    lc_qmp_mutex_release(&slab_lock);
    return block;
}

static inline void give(QMP_mem_t *block, bool has_lock)
{
    slab_t *slab = block->slab;
    if (!slab) {
        free(block);
        return;
    }
    lc_qmp_mutex_take(&slab_lock, true);
    if (!slab->free) {
        unlink_slab(slab);
        link_slab(&with_room[slab->size_class], slab);
    }
    block->next_free = slab->free;
    slab->free = block;
    if (--slab->live == 0) {
        slab->idle_since = ++idle_clock;
        idle_bytes += slab->bytes;
        if (idle_bytes > idle_limit)
            trim(has_lock);
    }
    lc_qmp_mutex_release(&slab_lock);
}

static inline QMP_mem_t *take(const char *call, size_t bytes, size_t alignment, bool has_lock)
{
    bool is_aligned = alignment <= SLAB_ALIGNMENT && !(alignment & (alignment - 1));
    size_t padded = 0, total = 0;
    if (__builtin_add_overflow(bytes, alignment, &padded) || __builtin_add_overflow(padded, UNIT, &total) ||
        total > PTRDIFF_MAX)
        return lc_qmp_allocate(call, SIZE_MAX);
    /* A block of over COMM_ONE_COPY_LIMIT bytes for the program comes from malloc. It may be a field that the program
     * hardly touches, and shared memory wouldn't save a copy for a message of that size anyway. */
    bool is_shared = has_lock || bytes <= COMM_ONE_COPY_LIMIT;
    QMP_mem_t *block = is_shared ? take_from_slab(is_aligned ? bytes : padded, has_lock) : NULL;
    if (block && is_aligned)
        return block;
    if (!block) {
        block = lc_qmp_allocate(call, total);
        if (!block)
            return NULL;
        *block = (QMP_mem_t){.data = (char *)block + SLAB_ALIGNMENT};
    }
    size_t excess = alignment ? (uintptr_t)block->data % alignment : 0;
    block->data += excess ? alignment - excess : 0;
    return block;
}

QMP_mem_t *QMP_allocate_aligned_memory(size_t bytes, size_t alignment, int flags)
{
    (void)flags;
    return take(__func__, bytes, alignment, false);
}

QMP_mem_t *QMP_allocate_memory(size_t bytes)
{
    return QMP_allocate_aligned_memory(bytes, QMP_ALIGN_DEFAULT, QMP_MEM_DEFAULT);
}

void *QMP_get_memory_pointer(QMP_mem_t *memory)
{
    return memory ? memory->data : NULL;
}

void QMP_free_memory(QMP_mem_t *memory)
{
    if (memory)
        give(memory, false);
}

QMP_mem_t *lc_qmp_staging_take(const char *call, size_t bytes)
{
    QMP_mem_t *block = take(call, bytes, QMP_ALIGN_DEFAULT, true);
    if (!block)
        lc_qmp_die(call, "there is no room for a copy of this message of %zu bytes", bytes);
    return block;
}

void lc_qmp_staging_give(QMP_mem_t *block)
{
    give(block, true);
}

void lc_qmp_staging_expect(size_t bytes, bool is_expected)
{
    (void)size_class_of(&bytes);
    lc_qmp_mutex_take(&slab_lock, true);
    idle_limit = is_expected ? idle_limit + bytes : idle_limit - bytes;
    if (idle_bytes > idle_limit)
        trim(true);
    lc_qmp_mutex_release(&slab_lock);
}

static void lock_slabs(void)
{
    lc_qmp_mutex_take(&slab_lock, true);
}

static void unlock_slabs(void)
{
    lc_qmp_mutex_release(&slab_lock);
}

/* A child of fork shares the slabs' memory with its parent, so it must neither reuse a block nor give a slab back. */
static void close_in_child(void)
{
    is_open = false;
    unlock_slabs();
}

/* Stops glibc from giving a solver's temporary fields back to the system in every iteration. With the real QMP that
 * doesn't happen, because its buffers lie in malloc's heap and keep the heap from shrinking. After one large block is
 * freed, glibc keeps up to twice that size of free memory, unless the program has set its own thresholds. The block's
 * pages are never touched. */
static void keep_heap_from_shrinking(void)
{
    void *volatile block = malloc(16 << 20);
    free(block);
}

void lc_qmp_allocator_start(void)
{
    keep_heap_from_shrinking();
    static bool handles_fork;
    handles_fork = handles_fork || pthread_atfork(lock_slabs, unlock_slabs, close_in_child) == 0;
    lc_qmp_mutex_take(&slab_lock, true);
    is_open = true;
    lc_qmp_mutex_release(&slab_lock);
    lc_qmp_mutex_bias(&slab_lock);
}

/* Frees the idle slabs in `list` when QMP ends. A slab with a block in use is kept until the process ends, since a
 * program's static objects may use and free their blocks after QMP has ended. */
static void end_slabs(slab_t **list)
{
    for (slab_t *slab = *list, *next = NULL; slab; slab = next) {
        next = slab->link.next;
        if (slab->live)
            (void)comm_memory_keep(lc_qmp.root, slab->memory);
        else
            remove_idle_slab(slab);
    }
}

void lc_qmp_allocator_end(void)
{
    lc_qmp_mutex_take(&slab_lock, true);
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++)
        end_slabs(&with_room[size_class]);
    end_slabs(&full);
    is_open = false;
    lc_qmp_mutex_release(&slab_lock);
}
