/* Families: their options, and their end. */
#include "traffic.h"

#include <stdio.h>

CONFORMANCE(lifecycle, a_clone_takes_its_own_options, .min_ranks = 2)
{
    comm_t *clone;
    comm_route_t route;
    OK(comm_clone(comm, &COMM_OPTIONS(.shm = COMM_OFF, .ranks_per_host = 1), &clone));
    OK(comm_route(clone, next_rank(comm), 8, &route));
    CHECK(route.kind == COMM_ROUTE_BACKEND && comm_host_count(clone) == comm_size(comm), "%s, %d hosts",
          comm_route_name(route.kind), comm_host_count(clone));
    CHECK(pass_round(clone, comm_rank(clone), 0) == previous_rank(comm), "a message went astray");

    comm_request_t *stranger = declared_send(clone, comm_contiguous(NULL, 0), 0, 0);
    comm_request_t *group;
    FAILS(comm_declare_group(comm, &stranger, 1, &group), COMM_ERR_ARGUMENT, "family");
    OK(comm_request_free(stranger));
    OK(comm_finalize(clone));
}

CONFORMANCE(lifecycle, a_clone_of_a_split_outlives_it)
{
    comm_t *half;
    comm_t *clone;
    OK(comm_split(comm, comm_rank(comm) % 2, 0, &half));
    OK(comm_clone(half, NULL, &clone));
    OK(comm_free(half));
    CHECK(comm_global_rank(clone) == comm_rank(comm) / 2, "global rank %d", comm_global_rank(clone));
    CHECK(pass_round(clone, comm_rank(comm), 0) == 2 * previous_rank(clone) + comm_rank(comm) % 2,
          "a message went astray");
    OK(comm_finalize(clone));
}

CONFORMANCE(lifecycle, one_rank_with_another_setting_fails_on_all, .min_ranks = 2)
{
    bool odd_one = comm_rank(comm) == comm_size(comm) - 1;
    comm_switch_t differing = odd_one ? COMM_OFF : COMM_ON;
    comm_t *clone;
    FAILS(comm_clone(comm, &COMM_OPTIONS(.shm = differing), &clone), COMM_ERR_MISMATCH, "COMM_SHM");
    FAILS(comm_clone(comm, &COMM_OPTIONS(.loopback = differing), &clone), COMM_ERR_MISMATCH, "COMM_LOOPBACK");
    FAILS(comm_clone(comm, &COMM_OPTIONS(.verify = differing), &clone), COMM_ERR_MISMATCH, "COMM_VERIFY");
    FAILS(comm_clone(comm, &COMM_OPTIONS(.ranks_per_host = 1 + odd_one), &clone), COMM_ERR_MISMATCH,
          "COMM_RANKS_PER_HOST");
    FAILS(comm_clone(comm, &COMM_OPTIONS(.ranks_per_host = odd_one ? -3 : 1), &clone), COMM_ERR_ARGUMENT, "-3");
}

static void keep_line(const char *line, void *log)
{
    size_t used = strlen(log);
    snprintf((char *)log + used, KIB - used, "%s\n", line);
}

CONFORMANCE(lifecycle, finalize_names_and_frees_what_was_left)
{
    char log[KIB] = "";
    comm_t *clone;
    comm_t *part;
    comm_grid_t *grid;
    int never_sent = 0;
    OK(comm_clone(comm, &COMM_OPTIONS(.log = keep_line, .log_arg = log), &clone));
    OK(comm_split(clone, 0, 0, &part));
    OK(comm_grid_create(part, &COMM_GRID(.ndim = 2), &grid));
    started_recv(part, VALUE(never_sent), previous_rank(comm), 0);
    CHECK(log[0] == 0, "logged before the end: %s", log);
    OK(comm_finalize(clone));
    CHECK(strstr(log, "grid") && strstr(log, "receive"), "the log is: %s", log);
}

CONFORMANCE(lifecycle, a_grid_of_too_many_ranks_names_both_numbers)
{
    comm_grid_t *grid;
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .dims = {1, 1, 1, 2 * comm_size(comm)}), &grid),
          COMM_ERR_ARGUMENT, "comm_grid_create");
    CHECK(error_names(comm_size(comm)) && error_names(2LL * comm_size(comm)), "%s", comm_error());
}
