#include "cases.h"

enum { ROOM = 16384, MOST_PIECES = 12 };

static int below(unsigned *state, int limit)
{
    *state = *state * 1664525 + 1013904223;
    return (int)((*state >> 8) % (unsigned)limit);
}

/* A QMP description of memory, and the offset of each of its bytes, worked out independently. */
typedef struct {
    QMP_msgmem_t memory;
    size_t bytes;
    int places[ROOM];
} shape_t;

static void list_bytes(shape_t *shape, int start, int bytes)
{
    for (int i = 0; i < bytes; i++)
        shape->places[shape->bytes++] = start + i;
}

static void draw_indexed(shape_t *shape, unsigned char *base, unsigned *state)
{
    static const int sizes[] = {1, 4, 8, 12, 24, 72};
    int size = sizes[below(state, 6)], count = 1 + below(state, MOST_PIECES), spread = 1 + below(state, 3);
    int lengths[MOST_PIECES], starts[MOST_PIECES], backwards = below(state, 2), gap = below(state, 2);
    for (int i = 0, start = below(state, 3); i < count; i++) {
        int at = backwards ? count - 1 - i : i;
        starts[at] = start;
        lengths[at] = 2 - below(state, spread);
        start += lengths[at] + gap + below(state, spread);
    }
    for (int i = 0; i < count; i++)
        list_bytes(shape, starts[i] * size, lengths[i] * size);
    shape->memory = QMP_declare_indexed_msgmem(base, lengths, starts, size, count);
}

static void draw_strided(shape_t *shape, unsigned char *base, unsigned *state)
{
    void *bases[4];
    size_t blocks[4];
    ptrdiff_t strides[4];
    int counts[4], length = 1 + below(state, 4), block = 1 + below(state, 150);
    for (int i = 0; i < length; i++) {
        block = below(state, 2) ? block : 1 + below(state, 40);
        int stride = (block + 8 * below(state, 2)) * (below(state, 4) ? 1 : -1), start = 2000 + 4000 * (i ^ 1);
        bases[i] = base + start;
        blocks[i] = (size_t)block;
        strides[i] = stride;
        counts[i] = 1 + below(state, 8);
        for (int k = 0; k < counts[i]; k++)
            list_bytes(shape, start + k * stride, block);
    }
    shape->memory = length == 1 ? QMP_declare_strided_msgmem(bases[0], blocks[0], counts[0], strides[0])
                                : QMP_declare_strided_array_msgmem(bases, blocks, counts, strides, length);
}

static void draw(shape_t *shape, unsigned char *base, unsigned *state)
{
    shape->bytes = 0;
    (below(state, 2) ? draw_indexed : draw_strided)(shape, base, state);
}

/* Sends from a shape into contiguous memory, and then back. Only strided shapes get a short send, since the real QMP's
 * MPI may refuse part of an element. */
CASE(random_shapes, ANY_QMP)
{
    static shape_t shape;
    static unsigned char dense[ROOM], expected[ROOM];
    unsigned state = 1;
    for (int round = 0; round < (nodes > 2 ? 12 : 150); round++) {
        unsigned char *out = patterned(ROOM, node), *in = patterned(ROOM, 99);
        draw(&shape, out, &state);
        pass_on(shape.memory, QMP_declare_msgmem(dense, ROOM));
        for (size_t i = 0; i < shape.bytes; i++)
            CHECK(dense[i] == pattern_at((size_t)shape.places[i], previous));

        bool is_short = below(&state, 2);
        shape.bytes = 0;
        (is_short ? draw_strided : draw)(&shape, in, &state);
        size_t bytes = is_short ? (size_t)below(&state, (int)shape.bytes) : shape.bytes;
        memcpy(expected, in, ROOM);
        for (size_t i = 0; i < bytes; i++)
            expected[shape.places[i]] = pattern_at(i, previous);
        pass_on(QMP_declare_msgmem(out, bytes), shape.memory);
        CHECK(memcmp(in, expected, ROOM) == 0);
        free(out);
        free(in);
    }
}

/* One stride describes all of the first list, so libqmp doesn't pack it. It has to pack the second. */
static void move_indexed(bool free_early)
{
    static int lists[2][3] = {{1, 3, 5}, {5, 1, 2}};
    for (int list = 0; list < 2; list++) {
        int out[12], in[12] = {0}, *starts = lists[list];
        for (int i = 0; i < 12; i++)
            out[i] = 100 * node + i;
        QMP_msgmem_t send = QMP_declare_indexed_msgmem(out, (int[]){1, 1, 1}, starts, sizeof(int), 3);
        QMP_msgmem_t recv = QMP_declare_indexed_msgmem(in, (int[]){1, 1, 1}, starts, sizeof(int), 3);
        QMP_msghandle_t handles[] = {QMP_declare_receive_from(recv, previous, 0), QMP_declare_send_to(send, next, 0)};
        if (free_early)
            QMP_free_msgmem(recv);
        OK(QMP_change_address(handles[0], in + 6));
        OK(QMP_change_address(handles[1], out + 2));
        OK(QMP_start(handles[0]));
        OK(QMP_start(handles[1]));
        OK(QMP_wait_all(handles, 2));
        for (int i = 0; i < 3; i++)
            CHECK(in[6 + starts[i]] == 100 * previous + 2 + starts[i] && in[starts[i]] == 0);
        QMP_free_msghandle(handles[0]);
        QMP_free_msghandle(handles[1]);
        QMP_free_msgmem(send);
        if (!free_early)
            QMP_free_msgmem(recv);
    }
}

CASE(indexed_memory_moves, ANY_QMP)
{
    move_indexed(false);
}

CASE(description_freed_before_its_handle, DIFFERENCE)
{
    move_indexed(true);
}
