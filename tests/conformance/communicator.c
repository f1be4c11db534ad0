/* Who is where, and communicators made from others. */
#include "traffic.h"

#include <limits.h>

static int setting(const char *name, int otherwise)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

/* The tests run on one machine, so hosts differ only where they are pretended, or made with namespaces. */
static int pretended_host(int global_rank)
{
    return global_rank / setting("COMM_RANKS_PER_HOST", setting("REAL_RANKS_PER_HOST", INT_MAX));
}

/* Checks all that `part` says about itself, given the rank in `comm` of each of its members. */
static void check_part(comm_t *comm, comm_t *part, const int *members, int count)
{
    int me = comm_rank(part);
    CHECK(comm_size(part) == count && members[me] == comm_rank(comm), "rank %d of %d", me, comm_size(part));
    CHECK(comm_global_rank(part) == comm_global_rank(comm), "global rank %d", comm_global_rank(part));
    CHECK(strcmp(comm_backend_name(part), comm_backend_name(comm)) == 0, "backend %s", comm_backend_name(part));
    int hosts = 0;
    int host_rank = 0;
    int host_size = 0;
    for (int i = 0; i < count; i++) {
        CHECK(comm_translate(part, i, comm) == members[i] && comm_translate(comm, members[i], part) == i,
              "member %d is mistranslated", i);
        CHECK(strcmp(comm_host_name(part, i), comm_host_name(comm, members[i])) == 0, "member %d's host name", i);
        int first = 0;
        while (comm_host_of(comm, members[first]) != comm_host_of(comm, members[i]))
            first++;
        CHECK(comm_host_of(part, i) == (first == i ? hosts++ : comm_host_of(part, first)), "member %d's host", i);
        host_size += comm_host_of(part, i) == comm_host_of(part, me);
        host_rank += comm_host_of(part, i) == comm_host_of(part, me) && i < me;
    }
    CHECK(comm_host_count(part) == hosts && comm_host_rank(part) == host_rank && comm_host_size(part) == host_size,
          "%d hosts; rank %d of %d on this one", comm_host_count(part), comm_host_rank(part), comm_host_size(part));

    int outsiders = 0;
    for (int rank = 0; rank < comm_size(comm); rank++)
        outsiders += comm_translate(comm, rank, part) == COMM_NO_RANK;
    CHECK(outsiders == comm_size(comm) - count, "%d ranks are outside", outsiders);

    CHECK(pass_round(part, comm_rank(comm), 0) == members[previous_rank(part)], "a message went astray");
    int32_t sum = comm_rank(comm);
    OK(comm_allreduce(part, &sum, 1, COMM_INT32, COMM_SUM));
    for (int i = 0; i < count; i++)
        sum -= members[i];
    CHECK(sum == 0, "the sum is off by %d", sum);
}

static int *rank_list(comm_t *comm)
{
    return conformance_allocate(comm, (size_t)comm_size(comm) * sizeof(int));
}

CONFORMANCE(communicator, ranks_and_hosts)
{
    int *all = rank_list(comm);
    for (int rank = 0; rank < comm_size(comm); rank++) {
        all[rank] = rank;
        CHECK(comm_host_of(comm, rank) == pretended_host(rank), "rank %d is on host %d", rank,
              comm_host_of(comm, rank));
        CHECK(comm_host_name(comm, rank)[0], "rank %d's host has no name", rank);
    }
    CHECK(comm_global_rank(comm) == comm_rank(comm), "global rank %d", comm_global_rank(comm));
    check_part(comm, comm, all, comm_size(comm));
    CHECK(comm_host_of(comm, -1) == -1 && comm_host_of(comm, comm_size(comm)) == -1, "a host for no rank");
    CHECK(!comm_host_name(comm, -1) && !comm_host_name(comm, comm_size(comm)), "a host name for no rank");
    free(all);
}

CONFORMANCE(communicator, routes_follow_the_settings_and_give_reasons)
{
    static const size_t sizes[] = {0, COMM_SHM_MESSAGE_LIMIT, COMM_SHM_MESSAGE_LIMIT + 1};
    char *data = conformance_allocate(comm, sizes[2]);
    for (int peer = 0; peer < comm_size(comm); peer++) {
        for (int i = 0; i < COUNT_OF(sizes); i++) {
            bool shares = setting("COMM_SHM", 1) && pretended_host(peer) == pretended_host(comm_rank(comm));
            comm_route_kind_t kind = shares && sizes[i] <= COMM_SHM_MESSAGE_LIMIT ? COMM_ROUTE_SHM : COMM_ROUTE_BACKEND;
            comm_route_t route;
            OK(comm_route(comm, peer, sizes[i], &route));
            CHECK(route.kind == (peer == comm_rank(comm) ? COMM_ROUTE_SELF : kind), "%zu bytes reach rank %d by %s: %s",
                  sizes[i], peer, comm_route_name(route.kind), route.reason);
            CHECK((route.kind == COMM_ROUTE_BACKEND) == (route.reason[0] != 0), "the reason is \"%s\"", route.reason);

            comm_request_t *recv = declared_recv(comm, comm_contiguous(data, sizes[i]), peer, 0);
            comm_route_t taken;
            OK(comm_request_route(recv, &taken));
            CHECK(taken.kind == route.kind, "a request takes %s", comm_route_name(taken.kind));
            OK(comm_request_free(recv));
        }
    }
    free(data);
}

CONFORMANCE(communicator, split_orders_by_key_and_then_rank)
{
    static const int colors[] = {INT_MAX, 0, 1000000};
    static const int keys[] = {INT_MAX, INT_MIN};
    int *members = rank_list(comm);
    for (int parts = 1; parts <= 3; parts++) {
        comm_t *part;
        OK(comm_split(comm, colors[comm_rank(comm) % parts], keys[comm_rank(comm) / parts % 2], &part));
        int count = 0;
        for (int turn = 1; turn >= 0; turn--)
            for (int rank = comm_rank(comm) % parts; rank < comm_size(comm); rank += parts)
                if (rank / parts % 2 == turn)
                    members[count++] = rank;
        check_part(comm, part, members, count);
        OK(comm_free(part));
    }
    free(members);
}

CONFORMANCE(communicator, split_of_a_split_without_rank_0)
{
    comm_t *rest = comm;
    OK(comm_split(comm, comm_rank(comm) == 0 ? COMM_NO_COLOR : 5, -comm_rank(comm), &rest));
    CHECK((rest == NULL) == (comm_rank(comm) == 0), "the wrong ranks have a communicator");
    if (!rest)
        return;
    comm_t *half;
    OK(comm_split(rest, comm_rank(rest) % 2, 0, &half));
    int *members = rank_list(comm);
    int count = 0;
    for (int rank = comm_size(comm) - 1 - comm_rank(rest) % 2; rank > 0; rank -= 2)
        members[count++] = rank;
    check_part(comm, half, members, count);
    free(members);
    OK(comm_free(half));
    OK(comm_free(rest));
}

CONFORMANCE(communicator, overlapping_teams_are_made_by_members_alone)
{
    int *members = rank_list(comm);
    uint64_t state = 3;
    comm_t *teams[4] = {0};
    for (int i = 0; i < COUNT_OF(teams); i++) {
        int count = 1 + random_below(&state, comm_size(comm));
        shuffled_order(members, comm_size(comm), &state);
        for (int place = 0; place < count; place++) {
            if (members[place] == comm_rank(comm)) {
                OK(comm_team(comm, members, count, &teams[i]));
                check_part(comm, teams[i], members, count);
            }
        }
    }
    for (int i = 0; i < COUNT_OF(teams); i++)
        OK(comm_free(teams[i]));
    free(members);
}

CONFORMANCE(communicator, splits_teams_and_clones_keep_their_messages_apart)
{
    comm_t *same[4] = {comm};
    int *all = rank_list(comm);
    for (int rank = 0; rank < comm_size(comm); rank++)
        all[rank] = rank;
    OK(comm_split(comm, 0, 0, &same[1]));
    OK(comm_team(comm, all, comm_size(comm), &same[2]));
    OK(comm_clone(comm, NULL, &same[3]));
    free(all);

    static const int values[] = {10, 11, 12, 13};
    comm_request_t *sends[3];
    for (int i = 0; i < 3; i++)
        sends[i] = started_send(same[i], VALUE(values[i]), next_rank(comm), 0);
    CHECK(pass_round(same[3], values[3], 0) == values[3], "a clone took another family's message");
    for (int i = 2; i >= 0; i--) {
        int received = 0;
        finish_request(comm, started_recv(same[i], VALUE(received), previous_rank(comm), 0));
        CHECK(received == values[i], "communicator %d received %d", i, received);
    }
    for (int i = 0; i < 3; i++)
        finish_request(comm, sends[i]);
    OK(comm_free(same[1]));
    OK(comm_free(same[2]));
    OK(comm_finalize(same[3]));
}

CONFORMANCE(communicator, free_is_refused_while_a_request_lives)
{
    comm_t *part;
    OK(comm_split(comm, 0, 0, &part));
    comm_request_t *request = declared_send(part, comm_contiguous(NULL, 0), 0, 0);
    FAILS(comm_free(part), COMM_ERR_STATE, "comm_free");
    CHECK(pass_round(part, 3, 0) == 3, "the communicator is broken");
    OK(comm_request_free(request));
    FAILS(comm_finalize(part), COMM_ERR_ARGUMENT, "comm_free");
    OK(comm_free(part));
    FAILS(comm_free(comm), COMM_ERR_ARGUMENT, "comm_finalize");
    OK(comm_free(NULL));
}

CONFORMANCE(communicator, a_bad_colour_on_one_rank_fails_on_all)
{
    comm_t *part;
    FAILS(comm_split(comm, comm_rank(comm) == comm_size(comm) - 1 ? -9 : 0, 0, &part), COMM_ERR_ARGUMENT, "-9");
    CHECK(pass_round(comm, 4, 0) == 4, "the communicator is broken");
}

CONFORMANCE(communicator, bad_arguments_are_named)
{
    comm_t *team;
    comm_route_t route;
    int me = comm_rank(comm);
    FAILS(comm_team(comm, NULL, 1, &team), COMM_ERR_ARGUMENT, "NULL");
    FAILS(comm_team(comm, &me, 0, &team), COMM_ERR_ARGUMENT, "comm_team");
    FAILS(comm_team(comm, (int[]){me, me}, 2, &team), COMM_ERR_ARGUMENT, "comm_team");
    FAILS(comm_team(comm, (int[]){me, comm_size(comm)}, 2, &team), COMM_ERR_ARGUMENT, "comm_team");
    if (comm_size(comm) > 1)
        FAILS(comm_team(comm, (int[]){next_rank(comm)}, 1, &team), COMM_ERR_ARGUMENT, "comm_team");
    FAILS(comm_split(NULL, 0, 0, &team), COMM_ERR_ARGUMENT, "comm_split");
    FAILS(comm_route(comm, -4, 0, &route), COMM_ERR_ARGUMENT, "-4");
    FAILS(comm_route(comm, 0, 0, NULL), COMM_ERR_ARGUMENT, "comm_route");
    CHECK(comm_translate(comm, comm_size(comm), comm) == COMM_NO_RANK && comm_translate(NULL, 0, comm) == COMM_NO_RANK,
          "a rank out of nothing");
    CHECK(comm_rank(NULL) == -1 && comm_size(NULL) == -1 && comm_global_rank(NULL) == -1 &&
              comm_host_count(NULL) == -1 && comm_host_of(NULL, 0) == -1 && comm_host_rank(NULL) == -1 &&
              comm_host_size(NULL) == -1 && !comm_host_name(NULL, 0) && !comm_backend_name(NULL),
          "a getter gave a value for NULL");
}
