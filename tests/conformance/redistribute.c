#include "conformance.h"

#include <stdlib.h>

enum { NDIM = 3, MOST_PIECES = 32, UNTOUCHED = 0xee };

/* What this rank holds or wants. */
typedef struct {
    int ndim;
    size_t site_bytes;
    comm_piece_t pieces[MOST_PIECES];
    unsigned char *memory[MOST_PIECES];
    size_t bytes[MOST_PIECES];
    int count;
} side_t;

typedef enum { DENSE, PADDED, TRANSPOSED_AND_MIRRORED } layout_t;

static void *add_piece(comm_t *comm, side_t *side, comm_piece_t piece, layout_t layout)
{
    size_t bytes = side->site_bytes, first = 0;
    for (int n = 0; n < side->ndim; n++) {
        int d = layout == TRANSPOSED_AND_MIRRORED ? side->ndim - 1 - n : n;
        bool mirrored = layout == TRANSPOSED_AND_MIRRORED && d == 0;
        piece.stride[d] = mirrored ? -(ptrdiff_t)bytes : (ptrdiff_t)bytes;
        first += mirrored ? bytes * (size_t)(piece.extent[d] - 1) : 0;
        bytes *= (size_t)piece.extent[d] + (layout == PADDED);
    }
    side->memory[side->count] = conformance_allocate(comm, bytes);
    side->bytes[side->count] = bytes;
    piece.base = side->memory[side->count] + first;
    side->pieces[side->count++] = piece;
    return piece.base;
}

static void free_side(side_t *side)
{
    for (int i = 0; i < side->count; i++)
        free(side->memory[i]);
}

/* Writes what a piece's memory should hold in this round: a function of field and global site, and nothing between. */
static void draw(const side_t *side, int index, int round, unsigned char *memory)
{
    const comm_piece_t *piece = &side->pieces[index];
    memset(memory, UNTOUCHED, side->bytes[index]);
    for (int site = 0;; site++) {
        ptrdiff_t offset = (unsigned char *)piece->base - side->memory[index];
        uint64_t state = (uint64_t)round * 100 + (uint64_t)piece->field;
        int rest = site;
        for (int d = 0; d < side->ndim; rest /= piece->extent[d++]) {
            offset += rest % piece->extent[d] * piece->stride[d];
            state = state * 100 + (uint64_t)(piece->origin[d] + rest % piece->extent[d]);
        }
        if (rest)
            return;
        for (size_t byte = 0; byte < side->site_bytes; byte++)
            memory[offset + (ptrdiff_t)byte] = (unsigned char)next_random(&state);
    }
}

static void check_move(comm_t *comm, comm_request_t *request, side_t *from, side_t *to, int round)
{
    for (int i = 0; i < from->count; i++)
        draw(from, i, round, from->memory[i]);
    for (int i = 0; i < to->count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): every piece has its memory */
        memset(to->memory[i], UNTOUCHED, to->bytes[i]);
    OK(comm_start(request));
    for (int i = 0; i < from->count; i++)
        memset(from->memory[i], 0, from->bytes[i]); /* the start is done with the source */
    OK(comm_wait(request));
    for (int i = 0; i < to->count; i++) {
        unsigned char *expected = conformance_allocate(comm, to->bytes[i]);
        draw(to, i, round, expected);
        CHECK(memcmp(expected, to->memory[i], to->bytes[i]) == 0, "round %d, piece %d", round, i);
        free(expected);
    }
}

/* Three times, which uses a lane's slots again. Frees everything. */
static void check_both_ways(comm_t *comm, comm_request_t *forward, comm_request_t *back, side_t *held, side_t *wanted)
{
    for (int round = 0; round < 6; round += 2) {
        check_move(comm, forward, held, wanted, round);
        check_move(comm, back, wanted, held, round + 1);
    }
    OK(comm_request_free(forward));
    OK(comm_request_free(back));
    free_side(held);
    free_side(wanted);
}

/* Cuts a box at random, and deals the pieces to ranks. All ranks draw the same numbers. */
static void deal(comm_t *comm, side_t *side, comm_piece_t box, int cuts, uint64_t *seed)
{
    int d = random_below(seed, side->ndim);
    if (cuts == 0 || box.extent[d] == 1) {
        int owner = random_below(seed, comm_size(comm)), layout = random_below(seed, 3);
        if (owner == comm_rank(comm))
            add_piece(comm, side, box, (layout_t)layout);
        return;
    }
    comm_piece_t upper = box;
    box.extent[d] = 1 + random_below(seed, box.extent[d] - 1);
    upper.origin[d] += box.extent[d];
    upper.extent[d] -= box.extent[d];
    deal(comm, side, box, cuts - 1, seed);
    deal(comm, side, upper, cuts - 1, seed);
}

CONFORMANCE(redistribute, between_random_decompositions)
{
    for (uint64_t trial = 0; trial < 12; trial++) {
        uint64_t seed = trial;
        side_t held = {.ndim = 1 + (int)trial % COMM_MAX_DIMS, .site_bytes = 1 + (size_t)random_below(&seed, 24)};
        side_t wanted = held;
        comm_redistribution_options_t options = COMM_REDISTRIBUTION(.ndim = held.ndim, .site_bytes = held.site_bytes,
                                                                    .field_count = 1 + random_below(&seed, 3),
                                                                    .held = held.pieces, .wanted = wanted.pieces);
        comm_piece_t whole = COMM_PIECE();
        for (int d = 0; d < held.ndim; d++)
            whole.extent[d] = options.lattice[d] = 2 + random_below(&seed, 12 / held.ndim);
        for (whole.field = 0; whole.field < options.field_count; whole.field++) {
            deal(comm, &held, whole, 3, &seed);
            deal(comm, &wanted, whole, 3, &seed);
        }
        options.held_count = held.count;
        wanted.pieces[wanted.count] = COMM_PIECE();
        options.wanted_count = wanted.count + 1;
        comm_request_t *forward = NULL, *back = NULL;
        OK(comm_declare_redistribution(comm, &options, &forward, &back));
        check_both_ways(comm, forward, back, &held, &wanted);
    }
}

static void *add_block(comm_t *comm, side_t *side, const comm_grid_t *grid, const int *lattice, int field)
{
    comm_piece_t piece = COMM_PIECE(.field = field);
    OK(comm_grid_block(grid, lattice, comm_rank(comm_grid_comm(grid)), piece.origin, piece.extent));
    return add_piece(comm, side, piece, DENSE);
}

/* A lattice that no split dimension divides. */
static comm_grid_t *uneven_grid(comm_t *comm, int *lattice)
{
    comm_grid_t *grid = NULL;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = NDIM, .order = COMM_T_FASTEST), &grid));
    for (int d = 0; d < NDIM; d++)
        lattice[d] = 2 * comm_grid_dims(grid)[d] + 1;
    return grid;
}

CONFORMANCE(redistribute, fields_to_sub_grids_and_back)
{
    int lattice[NDIM];
    comm_grid_t *grid = uneven_grid(comm, lattice), *sub_grid = NULL;
    const int *dims = comm_grid_dims(grid), splits[][NDIM] = {{1, 1, 1}, {1, 1, dims[2]}, {dims[0], dims[1], dims[2]}};
    for (int s = 0; s < 3; s++) {
        int count = splits[s][0] * splits[s][1] * splits[s][2], index = -1;
        if (count > MOST_PIECES)
            continue;
        OK(comm_grid_split(grid, splits[s], &sub_grid, &index));
        side_t held = {.ndim = NDIM, .site_bytes = 24}, wanted = held;
        void *fields[MOST_PIECES], *sub_field = add_block(comm, &wanted, sub_grid, lattice, index);
        for (int field = 0; field < count; field++)
            fields[field] = add_block(comm, &held, grid, lattice, field);
        comm_request_t *forward = NULL, *back = NULL;
        OK(comm_declare_split_fields(grid, sub_grid, lattice, 24, fields, sub_field, &forward, &back));

        /* One field to every sub-grid. */
        comm_request_t *copies = NULL;
        for (int field = 1; field < count; field++)
            fields[field] = fields[0];
        OK(comm_declare_split_fields(grid, sub_grid, lattice, 24, fields, sub_field, &copies, NULL));
        wanted.pieces[0].field = 0;
        check_move(comm, copies, &held, &wanted, 9);
        wanted.pieces[0].field = index;
        OK(comm_request_free(copies));

        check_both_ways(comm, forward, back, &held, &wanted);
        OK(comm_grid_free(sub_grid));
    }
    OK(comm_grid_free(grid));
}

CONFORMANCE(redistribute, gathers_on_one_rank_and_scatters)
{
    int lattice[NDIM], root = comm_size(comm) - 1;
    comm_grid_t *grid = uneven_grid(comm, lattice);
    side_t held = {.ndim = NDIM, .site_bytes = 576}, wanted = held;
    void *field = add_block(comm, &held, grid, lattice, 0), *whole = NULL;
    if (comm_rank(comm) == root)
        whole = add_piece(comm, &wanted, COMM_PIECE(.extent = {lattice[0], lattice[1], lattice[2]}), DENSE);
    comm_request_t *forward = NULL, *back = NULL;
    FAILS(comm_declare_gather_field(grid, lattice, 576, field, root + 1, whole, &forward, NULL), COMM_ERR_ARGUMENT,
          "root is");
    FAILS(comm_declare_gather_field(grid, lattice, 576, field, root, NULL, &forward, NULL), COMM_ERR_ARGUMENT,
          "whole is NULL");
    FAILS(comm_declare_split_fields(grid, grid, lattice, 576, &field, NULL, &forward, NULL), COMM_ERR_ARGUMENT,
          "sub_field is NULL");
    FAILS(comm_declare_split_fields(grid, grid, lattice, 576, &field, field, &forward, NULL), COMM_ERR_ARGUMENT,
          "comm_grid_split");
    FAILS(comm_declare_gather_field(grid, NULL, 576, field, root, whole, &forward, NULL), COMM_ERR_ARGUMENT,
          "no lattice");
    comm_grid_options_t with_lattice = COMM_GRID(.ndim = NDIM, .order = COMM_T_FASTEST);
    memcpy(with_lattice.dims, comm_grid_dims(grid), sizeof lattice);
    memcpy(with_lattice.lattice, lattice, sizeof lattice);
    OK(comm_grid_free(grid));
    OK(comm_grid_create(comm, &with_lattice, &grid));
    OK(comm_declare_gather_field(grid, NULL, 576, field, root, whole, &forward, &back));
    check_both_ways(comm, forward, back, &held, &wanted);
    OK(comm_grid_free(grid));
}

/* MPI keeps an abandoned send until it finalizes, and on QMP a long one ends all traffic with its peer. So there, for
 * the sake of the later cases, the messages are short and get time to arrive. */
static bool withdraws_messages(const comm_t *comm)
{
    return strcmp(comm_backend_name(comm), "single") == 0;
}

/* Only the ranks below `starters` start the gather. All then abandon it. */
static void abandon_gather(comm_t *comm, comm_grid_t *grid, const int *lattice, size_t site_bytes, int starters)
{
    side_t held = {.ndim = NDIM, .site_bytes = site_bytes}, wanted = held;
    void *field = add_block(comm, &held, grid, lattice, 0), *whole = NULL;
    if (comm_rank(comm) == 0)
        whole = add_piece(comm, &wanted, COMM_PIECE(.extent = {lattice[0], lattice[1], lattice[2]}), DENSE);
    comm_request_t *forward = NULL, *back = NULL;
    OK(comm_declare_gather_field(grid, lattice, site_bytes, field, 0, whole, &forward, NULL));
    if (comm_rank(comm) < starters) {
        OK(comm_start(forward));
        FAILS(comm_request_free(forward), COMM_ERR_STATE, "started");
    }
    if (!withdraws_messages(comm))
        OK(comm_barrier(comm));
    OK(comm_request_abandon(forward));
    if (whole)
        memset(whole, UNTOUCHED, wanted.bytes[0]);
    OK(comm_barrier(comm));
    for (size_t i = 0; whole && i < wanted.bytes[0]; i++)
        CHECK(wanted.memory[0][i] == UNTOUCHED, "byte %zu was written after the request was abandoned", i);

    /* Nothing of the abandoned request may reach the next one. */
    OK(comm_declare_gather_field(grid, lattice, site_bytes, field, 0, whole, &forward, &back));
    check_both_ways(comm, forward, back, &held, &wanted);
}

CONFORMANCE(redistribute, can_be_abandoned_in_flight)
{
    int lattice[NDIM];
    comm_grid_t *grid = uneven_grid(comm, lattice);
    for (size_t site_bytes = 8; site_bytes <= (withdraws_messages(comm) ? 4096 : 8); site_bytes *= 512) {
        abandon_gather(comm, grid, lattice, site_bytes, 1);
        abandon_gather(comm, grid, lattice, site_bytes, comm_size(comm));
    }
    OK(comm_grid_free(grid));
}

/* Each rank holds and wants its own row of 5 sites, but for what the last rank changes. */
static void check_refused(comm_t *comm, comm_piece_t last_held, comm_piece_t last_wanted, const char *text)
{
    char from[5], to[5];
    bool last = comm_rank(comm) == comm_size(comm) - 1;
    comm_piece_t row = COMM_PIECE(.extent = {5, 1});
    comm_piece_t held[2] = {row, last_held}, wanted = last ? last_wanted : row;
    held[0].origin[1] = wanted.origin[1] = comm_rank(comm);
    held[0].base = held[1].base = from;
    wanted.base = to;
    comm_request_t *forward = NULL;
    FAILS(comm_declare_redistribution(comm,
                                      &COMM_REDISTRIBUTION(.ndim = 2, .lattice = {5, comm_size(comm)}, .site_bytes = 1,
                                                           .held = held, .held_count = 1 + last, .wanted = &wanted,
                                                           .wanted_count = 1),
                                      &forward, NULL),
          COMM_ERR_ARGUMENT, text);
    CHECK(!forward, "a refused request was returned");
}

CONFORMANCE(redistribute, refuses_bad_pieces_on_all_ranks)
{
    comm_piece_t none = COMM_PIECE(), row = COMM_PIECE(.extent = {5, 1});
    check_refused(comm, COMM_PIECE(.origin = {3, 0}, .extent = {1, 1}), row, "overlap: site (3,0) of field 0 is held");
    check_refused(comm, none, COMM_PIECE(.extent = {3, 1}), "hole: site (3,");
    check_refused(comm, (comm_piece_t){0}, row, "the size member of held[1] is 0");
    check_refused(comm, none, none, "of field 0 is wanted by no rank");
    check_refused(comm, none, COMM_PIECE(.extent = {6, 1}), "is not within the lattice");
    check_refused(comm, none, COMM_PIECE(.field = 1, .extent = {5, 1}), "wanted[0].field is 1");
    check_refused(comm, none, COMM_PIECE(.extent = {5, 1}, .stride = {PTRDIFF_MAX / 2}), "overflow");
}

CONFORMANCE(redistribute, refuses_bad_options_on_all_ranks)
{
    comm_request_t *forward = NULL, *back = NULL;
    comm_redistribution_options_t options =
        COMM_REDISTRIBUTION(.ndim = 2, .lattice = {1 << 30, 1 << 30}, .site_bytes = 96);
    FAILS(comm_declare_redistribution(comm, &options, &forward, NULL), COMM_ERR_ARGUMENT, "overflows");
    options.site_bytes = 1;
    FAILS(comm_declare_redistribution(comm, &options, NULL, NULL), COMM_ERR_ARGUMENT, "both NULL");
    FAILS(comm_declare_redistribution(comm, &options, NULL, &back), COMM_ERR_ARGUMENT, "hole: site (0,0)");
    if (comm_size(comm) == 1)
        return;
    bool first = comm_rank(comm) == 0;
    FAILS(comm_declare_redistribution(comm, &options, &forward, first ? &back : NULL), COMM_ERR_MISMATCH, "back");
    options.site_bytes += first;
    FAILS(comm_declare_redistribution(comm, &options, &forward, &back), COMM_ERR_MISMATCH, "site_bytes");
}
