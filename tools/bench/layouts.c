/* The rows halo_simd and halo_table: two faces of a field in vectors or in a block order, against MPI with the packing
 * that such codes write by hand. */
#include "exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { BELOW, ABOVE, SIDES };
enum { SIMD_LANES = 8, LINES_IN_VECTOR = HALF_SPINOR_BYTES * SIMD_LANES / CACHE_LINE, BLOCK = 4 };

/* A complex float in each SIMD lane. */
typedef struct {
    _Alignas(CACHE_LINE) uint64_t lanes[SIMD_LANES];
} simd_line_t;

typedef struct faces {
    bench_t *bench;
    comm_grid_t *grid;
    comm_halo_t *plan;
    int split;
    char *field;
    size_t count;           /* the number of sites, or of SIMD vectors, in a face */
    size_t *offsets[SIDES]; /* the byte offset of each of them in the field */
    char *ghosts[SIDES], *sent[SIDES], *received[SIDES];
    MPI_Request requests[2 * SIDES];
    void (*vector_step)(struct faces *faces, uint64_t stamp, bool by_hand);
} faces_t;

#define INLINE static inline __attribute__((always_inline))

static uint64_t word_of(uint64_t stamp, int rank, int side)
{
    return ((stamp * 2 + (uint64_t)rank) * SIDES + (uint64_t)side) * SIMD_LANES;
}

static comm_halo_t *create_plan(const faces_t *faces, int local, const comm_field_t *field)
{
    comm_halo_options_t options = COMM_HALO(.local = {local, local, local, local}, .fields = field);
    options.depths[faces->split][BELOW] = options.depths[faces->split][ABOVE] = 1;
    comm_halo_t *plan = NULL;
    must(faces->bench, comm_halo_create(faces->grid, &options, &plan));
    return plan;
}

static faces_t open_grid(bench_t *bench, int split)
{
    faces_t faces = {bench, .split = split};
    comm_grid_options_t options = COMM_GRID(.ndim = NDIM, .dims = {1, 1, 1, 1});
    options.dims[split] = 2;
    must(bench, comm_grid_create(bench->comm, &options, &faces.grid));
    return faces;
}

/* Allocates the field and the buffers, and lists the offsets of the two faces. The field has `extents` items of `bytes`
 * each, which are sites or SIMD vectors. Item i lies at places[i], or at i if `places` is NULL. */
static void list_faces(faces_t *faces, const int *extents, const int *places, size_t bytes)
{
    size_t volume = 1, step = 1, across = (size_t)extents[faces->split];
    for (int d = 0; d < NDIM; d++) {
        volume *= (size_t)extents[d];
        step *= d < faces->split ? (size_t)extents[d] : 1;
    }
    faces->field = bench_allocate_huge(faces->bench, volume * bytes);
    faces->count = volume / across;
    for (int side = 0; side < SIDES; side++) {
        faces->offsets[side] = bench_allocate(faces->bench, faces->count * sizeof(size_t));
        faces->ghosts[side] = bench_allocate(faces->bench, faces->count * bytes);
        faces->sent[side] = bench_allocate(faces->bench, faces->count * bytes);
        faces->received[side] = bench_allocate(faces->bench, faces->count * bytes);
        for (size_t i = 0; i < faces->count; i++) {
            size_t index = i / step * step * across + (side == ABOVE ? across - 1 : 0) * step + i % step;
            faces->offsets[side][i] = (places ? (size_t)places[index] : index) * bytes;
        }
    }
}

static void time_faces(faces_t *faces, int local, char *const *inboxes, const way_t *ways)
{
    int bytes = local * local * local * HALF_SPINOR_BYTES, peer = 1 - faces->bench->rank;
    for (int side = 0; side < SIDES; side++) {
        MPI_Recv_init(inboxes[side], bytes, MPI_BYTE, peer, !side, MPI_COMM_WORLD, &faces->requests[side]);
        MPI_Send_init(faces->sent[side], bytes, MPI_BYTE, peer, side, MPI_COMM_WORLD, &faces->requests[SIDES + side]);
    }
    char title[32];
    snprintf(title, sizeof title, "%d^4 %c", local, "xyzt"[faces->split]);
    compare_ways(faces->bench, title, (size_t)bytes, ways, faces);
    for (int side = 0; side < SIDES; side++) {
        MPI_Request_free(&faces->requests[side]);
        MPI_Request_free(&faces->requests[SIDES + side]);
        free(faces->offsets[side]);
        free(faces->ghosts[side]);
        free(faces->sent[side]);
        free(faces->received[side]);
    }
    free(faces->field);
    must(faces->bench, comm_halo_free(faces->plan));
    must(faces->bench, comm_grid_free(faces->grid));
}

static void exchange_by_plan(const faces_t *faces, const char **ghosts)
{
    must(faces->bench, comm_halo_start(faces->plan, faces->field));
    must(faces->bench, comm_halo_wait(faces->plan));
    for (int side = 0; side < SIDES; side++)
        ghosts[side] = comm_halo_ghost(faces->plan, 0, COMM_FACE(faces->split, side));
}

/* In the functions below, `bit` is a mask on a SIMD lane's number. It tells apart the two virtual nodes along the
 * dimension that is split between the ranks, and is 0 if that dimension has only one. `bit` and `side` are constants,
 * so the compiler unrolls each loop over lanes. */
INLINE int nth_lane(int n, int bit, int side)
{
    return n / bit * 2 * bit + n % bit + side * bit;
}

static inline void extract_lanes(const faces_t *faces, int bit, int side)
{
    uint64_t *restrict packed = (uint64_t *)(void *)faces->sent[side];
    for (size_t i = 0, count = faces->count; i < count; i++) {
        const simd_line_t *restrict vector =
            (const simd_line_t *)(const void *)(faces->field + faces->offsets[side][i]);
        int width = bit ? SIMD_LANES / 2 : SIMD_LANES;
        for (int c = 0; c < LINES_IN_VECTOR; c++)
            for (int n = 0; n < width; n++)
                packed[c * width + n] = vector[c].lanes[bit ? nth_lane(n, bit, side) : n];
        packed += LINES_IN_VECTOR * width;
    }
}

/* Builds the ghost vectors on `side`. The lanes of the virtual node next to that side come from the received message.
 * The lanes of the other virtual node come from this rank's own vectors on the opposite face. */
static inline void merge_lanes(const faces_t *faces, int bit, int side)
{
    const uint64_t *restrict packed = (const uint64_t *)(const void *)faces->received[side];
    simd_line_t *restrict ghost = (simd_line_t *)(void *)faces->ghosts[side];
    for (size_t i = 0, count = faces->count; i < count; i++) {
        const simd_line_t *restrict own = (const simd_line_t *)(const void *)(faces->field + faces->offsets[!side][i]);
        for (int c = 0; c < LINES_IN_VECTOR; c++, ghost++, packed += SIMD_LANES / 2)
            for (int n = 0; n < SIMD_LANES / 2; n++) {
                ghost->lanes[nth_lane(n, bit, side)] = packed[n];
                ghost->lanes[nth_lane(n, bit, !side)] = own[c].lanes[nth_lane(n, bit, side)];
            }
    }
}

typedef void (*lane_mover_t)(const faces_t *faces, int bit, int side);

INLINE void exchange_vectors_by_hand(faces_t *faces, int bit, lane_mover_t extract, lane_mover_t merge)
{
    MPI_Status statuses[2 * SIDES];
    MPI_Startall(SIDES, faces->requests);
    extract(faces, bit, BELOW);
    MPI_Start(&faces->requests[SIDES + BELOW]);
    extract(faces, bit, ABOVE);
    MPI_Start(&faces->requests[SIDES + ABOVE]);
    MPI_Waitall(2 * SIDES, faces->requests, statuses);
    if (bit) {
        merge(faces, bit, BELOW);
        merge(faces, bit, ABOVE);
    }
}

INLINE void write_vectors(const faces_t *faces, int side, uint64_t word)
{
    for (size_t i = 0, count = faces->count; i < count; i++) {
        simd_line_t *vector = (simd_line_t *)(void *)(faces->field + faces->offsets[side][i]);
        for (int c = 0; c < LINES_IN_VECTOR; c++)
            for (int lane = 0; lane < SIMD_LANES; lane++)
                vector[c].lanes[lane] = word + (uint64_t)lane;
    }
}

INLINE void check_vectors(const faces_t *faces, const char *ghost, int bit, int side, uint64_t stamp)
{
    const simd_line_t *lines = (const simd_line_t *)(const void *)ghost;
    size_t count = faces->count * LINES_IN_VECTOR;
    simd_line_t sums = {{0}};
    for (size_t i = 0; i < count; i++)
        for (int lane = 0; lane < SIMD_LANES; lane++)
            sums.lanes[lane] += lines[i].lanes[lane];
    for (int lane = 0; lane < SIMD_LANES; lane++) {
        int owner = faces->bench->rank ^ ((lane & bit) == side * bit);
        if (sums.lanes[lane] != count * (word_of(stamp, owner, !side) + (uint64_t)(lane ^ bit)))
            bench_fail(faces->bench, "SIMD lane %d of a ghost is stale or wrong", lane);
    }
}

INLINE void step_with_vectors(faces_t *faces, uint64_t stamp, bool by_hand, lane_mover_t extract, lane_mover_t merge)
{
    const char *ghosts[SIDES] = {faces->ghosts[BELOW], faces->ghosts[ABOVE]};
    int bit = 1 << faces->split >> 1;
    for (int side = 0; side < SIDES; side++)
        write_vectors(faces, side, word_of(stamp, faces->bench->rank, side));
    if (!by_hand)
        exchange_by_plan(faces, ghosts);
    else if (bit == 0)
        exchange_vectors_by_hand(faces, 0, extract, merge);
    else if (bit == 1)
        exchange_vectors_by_hand(faces, 1, extract, merge);
    else if (bit == 2)
        exchange_vectors_by_hand(faces, 2, extract, merge);
    else
        exchange_vectors_by_hand(faces, 4, extract, merge);
    for (int side = 0; side < SIDES; side++)
        check_vectors(faces, ghosts[side], bit, side, stamp);
}

static void portable_step(faces_t *faces, uint64_t stamp, bool by_hand)
{
    step_with_vectors(faces, stamp, by_hand, extract_lanes, merge_lanes);
}

#ifdef __x86_64__
/* Codes that pack SIMD lanes by hand use the machine's widest vectors, so the baseline does too. A compiler doesn't
 * find these permutations by itself. */
#define AVX512 __attribute__((target("avx512f")))

AVX512 static void extract_by_permuting(const faces_t *faces, int bit, int side)
{
    if (!bit) {
        extract_lanes(faces, 0, side);
        return;
    }
    simd_line_t order;
    for (int n = 0; n < SIMD_LANES; n++)
        order.lanes[n] = (uint64_t)nth_lane(n, bit, side);
    __m512i indices = _mm512_load_si512(&order), *packed = (void *)faces->sent[side];
    for (size_t i = 0, count = faces->count; i < count; i++) {
        const __m512i *vector = (const void *)(faces->field + faces->offsets[side][i]);
        for (int c = 0; c < LINES_IN_VECTOR; c += 2)
            *packed++ = _mm512_permutex2var_epi64(vector[c], indices, vector[c + 1]);
    }
}

AVX512 static void merge_by_permuting(const faces_t *faces, int bit, int side)
{
    simd_line_t order;
    for (int n = 0; n < SIMD_LANES / 2; n++) {
        order.lanes[nth_lane(n, bit, side)] = SIMD_LANES + (uint64_t)n;
        order.lanes[nth_lane(n, bit, !side)] = (uint64_t)nth_lane(n, bit, side);
    }
    __m512i indices = _mm512_load_si512(&order), *ghost = (void *)faces->ghosts[side];
    const __m256i *packed = (const void *)faces->received[side];
    for (size_t i = 0, count = faces->count; i < count; i++) {
        const __m512i *own = (const void *)(faces->field + faces->offsets[!side][i]);
        for (int c = 0; c < LINES_IN_VECTOR; c++)
            *ghost++ = _mm512_permutex2var_epi64(own[c], indices, _mm512_castsi256_si512(*packed++));
    }
}

AVX512 static void avx512_step(faces_t *faces, uint64_t stamp, bool by_hand)
{
    step_with_vectors(faces, stamp, by_hand, extract_by_permuting, merge_by_permuting);
}
#endif

static void vectors_by_plan(void *state, uint64_t stamp)
{
    ((faces_t *)state)->vector_step(state, stamp, false);
}

static void vectors_by_hand(void *state, uint64_t stamp)
{
    ((faces_t *)state)->vector_step(state, stamp, true);
}

static int largest_extent(const bench_t *bench)
{
    return bench->quick ? 4 : 16;
}

void bench_halo_simd(bench_t *bench)
{
    static const way_t ways[] = {{"latcomm", OURS, vectors_by_plan}, {"mpi_extract", BASELINE, vectors_by_hand}, {0}};
    for (int local = 4; local <= largest_extent(bench); local *= 2)
        for (int split = 0; split < NDIM; split++) {
            faces_t faces = open_grid(bench, split);
            faces.vector_step = portable_step;
#ifdef __x86_64__
            faces.vector_step = __builtin_cpu_supports("avx512f") ? avx512_step : portable_step;
#endif
            list_faces(&faces, (int[]){local, local / 2, local / 2, local / 2}, NULL,
                       LINES_IN_VECTOR * sizeof(simd_line_t));
            faces.plan = create_plan(
                &faces, local,
                &COMM_FIELD(.site_bytes = HALF_SPINOR_BYTES, .type = COMM_COMPLEX_FLOAT, .simd = {1, 2, 2, 2}));
            time_faces(&faces, local, split ? faces.received : faces.ghosts, ways);
        }
}

/* Returns a table of `places` that stores the even sites and then the odd ones, each in blocks of 4^4 sites. The caller
 * frees it. */
static int *block_order(const bench_t *bench, int local)
{
    int volume = local * local * local * local, *places = bench_allocate(bench, (size_t)volume * sizeof *places);
    for (int i = 0; i < volume; i++) {
        int block = 0, within = 0, parity = 0;
        for (int step = volume / local; step > 0; step /= local) {
            int x = i / step % local;
            block = block * (local / BLOCK) + x / BLOCK;
            within = within * BLOCK + x % BLOCK;
            parity ^= x & 1;
        }
        places[i] = (parity * volume + block * BLOCK * BLOCK * BLOCK * BLOCK + within) / 2;
    }
    return places;
}

static void write_sites(const faces_t *faces, uint64_t stamp)
{
    for (int side = 0; side < SIDES; side++)
        write_runs(faces->field, faces->offsets[side], faces->count, HALF_SPINOR_BYTES,
                   word_of(stamp, faces->bench->rank, side));
}

static void check_sites(const faces_t *faces, const char *const *ghosts, uint64_t stamp)
{
    size_t lines = faces->count * ((HALF_SPINOR_BYTES + CACHE_LINE - 1) / CACHE_LINE);
    for (int side = 0; side < SIDES; side++)
        if (sum_runs(ghosts[side], faces->count, HALF_SPINOR_BYTES, HALF_SPINOR_BYTES) !=
            lines * word_of(stamp, 1 - faces->bench->rank, !side))
            bench_fail(faces->bench, "a ghost is stale or wrong");
}

static void table_by_plan(void *state, uint64_t stamp)
{
    const char *ghosts[SIDES];
    write_sites(state, stamp);
    exchange_by_plan(state, ghosts);
    check_sites(state, ghosts, stamp);
}

static void table_by_hand(void *state, uint64_t stamp)
{
    faces_t *faces = state;
    MPI_Status statuses[2 * SIDES];
    write_sites(faces, stamp);
    MPI_Startall(SIDES, faces->requests);
    for (int side = 0; side < SIDES; side++) {
        char *packed = faces->sent[side];
        const char *field = faces->field;
        const size_t *offsets = faces->offsets[side];
        for (size_t i = 0, count = faces->count; i < count; i++)
            memcpy(packed + i * HALF_SPINOR_BYTES, field + offsets[i], HALF_SPINOR_BYTES);
        MPI_Start(&faces->requests[SIDES + side]);
    }
    MPI_Waitall(2 * SIDES, faces->requests, statuses);
    check_sites(faces, (const char *[]){faces->ghosts[BELOW], faces->ghosts[ABOVE]}, stamp);
}

typedef struct {
    faces_t faces;
    comm_halo_options_t options;
} set_up_t;

static void set_up_plan(void *state, uint64_t stamp)
{
    (void)stamp;
    set_up_t *set_up = state;
    must(set_up->faces.bench, comm_halo_create(set_up->faces.grid, &set_up->options, &set_up->faces.plan));
    must(set_up->faces.bench, comm_halo_free(set_up->faces.plan));
}

/* Times the creation of a plan for a table of a million sites, with all 80 neighbours. The case has no baseline, and
 * stays out of the row's ratio. */
static void time_set_up(bench_t *bench)
{
    int local = 2 * largest_extent(bench), *places = block_order(bench, local);
    set_up_t set_up = {open_grid(bench, 0),
                       COMM_HALO(.local = {local, local, local, local}, .corners = COMM_ALL_CORNERS,
                                 .fields = &COMM_FIELD(.site_bytes = HALF_SPINOR_BYTES, .places = places))};
    char title[32];
    snprintf(title, sizeof title, "%d^4 table", local);
    struct score score = bench->score;
    bench->score.cases = 0;
    compare_ways(bench, title, 0, (way_t[]){{"create", OURS, set_up_plan}, {0}}, &set_up);
    bench->score = score;
    must(bench, comm_grid_free(set_up.faces.grid));
    free(places);
}

void bench_halo_table(bench_t *bench)
{
    static const way_t ways[] = {{"latcomm", OURS, table_by_plan}, {"mpi_list", BASELINE, table_by_hand}, {0}};
    for (int local = 4; local <= largest_extent(bench); local *= 2) {
        int *places = block_order(bench, local);
        for (int split = 0; split < NDIM; split++) {
            faces_t faces = open_grid(bench, split);
            list_faces(&faces, (int[]){local, local, local, local}, places, HALF_SPINOR_BYTES);
            faces.plan = create_plan(&faces, local, &COMM_FIELD(.site_bytes = HALF_SPINOR_BYTES, .places = places));
            time_faces(&faces, local, faces.ghosts, ways);
        }
        free(places);
    }
    time_set_up(bench);
}
