/* The rows that exchange halos: which lattices and fields each one takes. */
#include "exchange.h"

#include <stdio.h>

enum { LARGEST_QUICK = 4 };

/* Local extents, ending with 0. Faces of 4^4 are 6 KiB. */
static const int face_extents[] = {2, 4, 8, 16, 24, 0};
static const int *const extents_from_6_kib = face_extents + 1;
static const int plan_extents[] = {4, 8, 16, 0};

/* On each lattice, splits each dimension in turn over the two ranks. */
static void time_each_split(bench_t *bench, comm_t *comm, const char *prefix, const int *extents, scene_t scene)
{
    scene.site_bytes = HALF_SPINOR_BYTES;
    scene.depth += !scene.depth;
    scene.fields += !scene.fields;
    for (; *extents && (!bench->quick || *extents <= LARGEST_QUICK); extents++)
        for (int split = 0; split < NDIM; split++) {
            scene.local = *extents;
            for (int d = 0; d < NDIM; d++)
                scene.grid[d] = d == split ? 2 : 1;
            char title[32];
            snprintf(title, sizeof title, "%s%d^4 %c", prefix, scene.local, "xyzt"[split]);
            time_exchange(bench, comm, title, &scene);
        }
}

void bench_halo(bench_t *bench)
{
    time_each_split(bench, bench->comm, "", face_extents, (scene_t){0});
}

void bench_halo_best(bench_t *bench)
{
    time_each_split(bench, bench->comm, "", face_extents, (scene_t){.tuned = true, .in_place = true});
}

void bench_halo_tuned(bench_t *bench)
{
    time_each_split(bench, bench->comm, "", face_extents, (scene_t){.tuned = true});
}

/* Times an exchange with computing between its start and its wait. The computing lasts as long as two faces need on a
 * link of 2 Gbit/s, so perfect overlap would halve the time. Its length doesn't depend on what any way achieves, so
 * runs with other MPI settings can be compared by their microseconds. */
void bench_overlap(bench_t *bench)
{
    const double link_bytes_per_second = 2e9 / 8, slice_seconds = 20e-6;
    comm_t *threaded = NULL, *polled = NULL;
    must(bench, comm_clone(bench->comm, &COMM_OPTIONS(.progress = COMM_ON), &threaded));
    must(bench, comm_clone(bench->comm, &COMM_OPTIONS(.progress = COMM_OFF), &polled));
    double speed = compute_steps_per_second();
    must(bench, comm_allreduce(bench->comm, &speed, 1, COMM_DOUBLE, COMM_MAX));
    for (int local = 16; local <= (bench->quick ? 16 : 24); local += 8) {
        double seconds = 2.0 * local * local * local * HALF_SPINOR_BYTES / link_bytes_per_second;
        for (int split = 0; split < NDIM; split += NDIM - 1) {
            scene_t scene = {.local = local,
                             .grid = {1, 1, 1, 1},
                             .site_bytes = HALF_SPINOR_BYTES,
                             .depth = 1,
                             .fields = 1,
                             .slices = (long)(seconds / slice_seconds),
                             .slice_steps = (long)(slice_seconds * speed),
                             .plain_comm = polled};
            scene.grid[split] = 2;
            char title[32];
            snprintf(title, sizeof title, "%d^4 %c", local, "xyzt"[split]);
            time_exchange(bench, threaded, title, &scene);
        }
    }
    must(bench, comm_finalize(polled));
    must(bench, comm_finalize(threaded));
}

void bench_merged(bench_t *bench)
{
    bench->round_seconds = 0.1; /* ranks may share cores */
    for (int local = 2; local <= 4; local += 2) {
        char title[32];
        snprintf(title, sizeof title, "%d^4 on 2x2x2x1", local);
        time_exchange(bench, bench->comm, title,
                      &(scene_t){.local = local,
                                 .grid = {2, 2, 2, 1},
                                 .site_bytes = HALF_SPINOR_BYTES,
                                 .depth = 1,
                                 .fields = 1,
                                 .schedule = COMM_HOST_MERGED,
                                 .plain_comm = bench->comm});
    }
}

void bench_message(bench_t *bench)
{
    time_each_split(bench, bench->comm, "", face_extents, (scene_t){.handles = true});
}

void bench_message_shared(bench_t *bench)
{
    time_each_split(bench, bench->comm, "", face_extents, (scene_t){.handles = true, .in_place = true});
}

void bench_backend(bench_t *bench)
{
    comm_t *plain = NULL;
    must(bench, comm_clone(bench->comm, &COMM_OPTIONS(.shm = COMM_OFF), &plain));
    comm_route_t route;
    must(bench, comm_route(plain, 1 - bench->rank, 1, &route));
    if (route.kind != COMM_ROUTE_BACKEND)
        bench_fail(bench, "with shared memory off, the route is %s", comm_route_name(route.kind));
    time_each_split(bench, plain, "plan ", extents_from_6_kib, (scene_t){0});
    time_each_split(bench, plain, "handles ", extents_from_6_kib, (scene_t){.handles = true});
    must(bench, comm_finalize(plain));
}

void bench_crowded(bench_t *bench)
{
    bench->round_seconds = 0.1; /* ranks share cores, so a round must span many of the scheduler's time slices */
    time_exchange(bench, bench->comm, "2x2x2x1 grid",
                  &(scene_t){.local = 4,
                             .grid = {2, 2, 2, 1},
                             .site_bytes = 128,
                             .depth = 1,
                             .fields = 1,
                             .all_dims = true,
                             .with_sum = true});
}

void bench_halo_even_odd(bench_t *bench)
{
    time_each_split(bench, bench->comm, "", plan_extents, (scene_t){.subarrays = true, .even_only = true});
}

void bench_halo_deep(bench_t *bench)
{
    time_each_split(bench, bench->comm, "", plan_extents, (scene_t){.subarrays = true, .depth = 3});
}

void bench_halo_corners(bench_t *bench)
{
    time_each_split(bench, bench->comm, "", plan_extents,
                    (scene_t){.subarrays = true, .all_dims = true, .corners = true});
}

void bench_halo_fields(bench_t *bench)
{
    time_each_split(bench, bench->comm, "", plan_extents, (scene_t){.subarrays = true, .fields = MOST_FIELDS});
}
