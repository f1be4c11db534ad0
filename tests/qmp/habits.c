/* Habits of QUDA's that work on the real QMP. */
#include "cases.h"

#include <sys/mman.h>
#include <sys/resource.h>

static size_t peak_bytes(void)
{
    struct rusage usage = {0};
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return (size_t)usage.ru_maxrss << 10;
}

/* Every field has handles of its own on one pair of buffers. Half of them describe memory that has to be packed. */
CASE(memory_does_not_grow_with_handles, ALONE)
{
    enum { BYTES = 5000000, FIELDS = 24, WARM_FIELDS = 4 };
    unsigned char *out = patterned(BYTES, node), *in = patterned(BYTES, 99);
    int lengths[] = {8, BYTES - 16}, starts[] = {0, 16};
    QMP_msgmem_t memory[2][2] = {{QMP_declare_msgmem(out, BYTES), QMP_declare_msgmem(in, BYTES)},
                                 {QMP_declare_indexed_msgmem(out, lengths, starts, 1, 2),
                                  QMP_declare_indexed_msgmem(in, lengths, starts, 1, 2)}};
    QMP_msghandle_t handles[FIELDS];
    size_t warm = 0;
    for (int i = 0; i < FIELDS; i++) {
        handles[i] = QMP_declare_multiple((QMP_msghandle_t[]){QMP_declare_receive_from(memory[i % 2][1], previous, 0),
                                                              QMP_declare_send_to(memory[i % 2][0], next, 0)},
                                          2);
        in[BYTES - 1] = (unsigned char)~pattern_at(BYTES - 1, previous);
        OK(QMP_barrier());
        OK(QMP_start(handles[i]));
        OK(QMP_wait(handles[i]));
        CHECK(in[BYTES - 1] == pattern_at(BYTES - 1, previous));
        if (i < WARM_FIELDS)
            warm = peak_bytes();
    }
    CHECK(has_pattern(in, BYTES, previous));
    CHECK(peak_bytes() - warm < 4 * BYTES);
    for (int i = 0; i < FIELDS; i++)
        QMP_free_msghandle(handles[i]);
    for (int i = 0; i < 4; i++)
        QMP_free_msgmem(memory[i / 2][i % 2]);
    free(out);
    free(in);
}

/* The sender learns from a barrier that its message has arrived. It unmaps the buffer, so that any later read crashes,
 * and then frees the handle. */
CASE(send_is_never_waited_for, ANY_QMP)
{
    static const size_t sizes[] = {64, 300000, 5000000};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        size_t bytes = sizes[i];
        unsigned char *in = patterned(bytes, node);
        void *out = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(out != MAP_FAILED);
        memcpy(out, in, bytes);
        QMP_msgmem_t memory[] = {QMP_declare_msgmem(out, bytes), QMP_declare_msgmem(in, bytes)};
        QMP_msghandle_t send = QMP_declare_send_to(memory[0], next, 0);
        QMP_msghandle_t receive = QMP_declare_receive_from(memory[1], previous, 0);
        OK(QMP_start(send));
        OK(QMP_start(receive));
        OK(QMP_wait(receive));
        CHECK(has_pattern(in, bytes, previous));
        OK(QMP_barrier());
        CHECK(munmap(out, bytes) == 0);
        QMP_free_msghandle(send);
        QMP_free_msghandle(receive);
        QMP_free_msgmem(memory[0]);
        QMP_free_msgmem(memory[1]);
        free(in);
    }
}
