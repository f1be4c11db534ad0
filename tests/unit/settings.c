/* The COMM_* variables. Criterion gives each test a process, and so an environment, of its own. */
#include "traffic.h"

#include <criterion/criterion.h>
#include <stdio.h>

TestSuite(settings, .timeout = 100);

typedef struct {
    int size, hosts;
    comm_route_kind_t route;
    bool looped_back;
} seen_t;

static int look_around(comm_t *comm, void *seen)
{
    comm_route_t route;
    comm_grid_t *grid;
    COMM_TRY(comm_route(comm, next_rank(comm), 8, &route));
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {1, 0}), &grid));
    if (comm_rank(comm) == 0)
        *(seen_t *)seen =
            (seen_t){comm_size(comm), comm_host_count(comm), route.kind, comm_grid_is_partitioned(grid, 0)};
    return comm_grid_free(grid);
}

static seen_t run_with(const comm_options_t *options)
{
    seen_t seen = {0};
    cr_assert_eq(comm_run(NULL, NULL, options, look_around, &seen), 0);
    return seen;
}

Test(settings, switches_are_read_as_people_type_them)
{
    static const char *const words[] = {"0", "1", "off", "on", "NO", "Yes", "False", "TRUE", " 0 ", "1\r"};
    for (int i = 0; i < COUNT_OF(words); i++) {
        setenv("COMM_SHM", words[i], 1);
        setenv("COMM_LOOPBACK", words[i], 1);
        seen_t seen = run_with(&COMM_OPTIONS(.ranks = 2));
        cr_assert_eq(seen.route, i % 2 ? COMM_ROUTE_SHM : COMM_ROUTE_BACKEND, "\"%s\"", words[i]);
        cr_assert_eq(seen.looped_back, i % 2, "\"%s\"", words[i]);
    }
}

Test(settings, an_empty_variable_is_the_default)
{
    setenv("COMM_SHM", "", 1);
    setenv("COMM_RANKS_PER_HOST", "", 1);
    seen_t seen = run_with(&COMM_OPTIONS(.ranks = 2));
    cr_assert(seen.route == COMM_ROUTE_SHM && seen.hosts == 1 && !seen.looped_back);
}

Test(settings, options_override_variables)
{
    setenv("COMM_RANKS", "5", 1);
    setenv("COMM_RANKS_PER_HOST", "2", 1);
    setenv("COMM_SHM", "off", 1);
    setenv("COMM_LOOPBACK", "on", 1);
    seen_t seen = run_with(NULL);
    cr_assert(seen.size == 5 && seen.hosts == 3 && seen.route == COMM_ROUTE_BACKEND && seen.looped_back);
    seen = run_with(&COMM_OPTIONS(.ranks = 4, .ranks_per_host = 3, .shm = COMM_ON, .loopback = COMM_OFF));
    cr_assert(seen.size == 4 && seen.hosts == 2 && seen.route == COMM_ROUTE_SHM && !seen.looped_back);
}

Test(settings, a_bad_value_is_named_with_its_variable)
{
    static const char *const bad[][2] = {{"COMM_SHM", "2"},
                                         {"COMM_SHM", "onn"},
                                         {"COMM_SHM", "%s%n"},
                                         {"COMM_LOOPBACK", "xyz"},
                                         {"COMM_VERIFY", "all"},
                                         {"COMM_RANKS", "four"},
                                         {"COMM_RANKS", "-2"},
                                         {"COMM_RANKS", "4097"},
                                         {"COMM_RANKS_PER_HOST", "2x"},
                                         {"COMM_RANKS_PER_HOST", "1.5"},
                                         {"COMM_RANKS_PER_HOST", "-1"},
                                         {"COMM_RANKS_PER_HOST", "4294967298"},
                                         {"COMM_TIMEOUT", "soon"},
                                         {"COMM_TIMEOUT", "-1"},
                                         {"COMM_TIMEOUT", "nan"},
                                         {"COMM_TIMEOUT", "5m"},
                                         {"COMM_SHUFFLE", "random"},
                                         {"COMM_SHUFFLE", "-1"},
                                         {"COMM_SHUFFLE", "99999999999999999999"}};
    for (int i = 0; i < COUNT_OF(bad); i++) {
        comm_t *comm;
        setenv(bad[i][0], bad[i][1], 1);
        cr_expect_eq(comm_init(NULL, NULL, NULL, &comm), COMM_ERR_SETTING, "%s=%s", bad[i][0], bad[i][1]);
        cr_expect(strstr(comm_error(), bad[i][0]) && strstr(comm_error(), bad[i][1]), "%s", comm_error());
        unsetenv(bad[i][0]);
    }
}

Test(settings, a_bad_option_is_refused)
{
    comm_t *comm;
    cr_assert_eq(comm_init(NULL, NULL, &COMM_OPTIONS(.shm = (comm_switch_t)3), &comm), COMM_ERR_ARGUMENT);
    cr_assert_not_null(strstr(comm_error(), "shm"), "%s", comm_error());
    cr_assert_eq(comm_init(NULL, NULL, &COMM_OPTIONS(.timeout = -1), &comm), COMM_ERR_ARGUMENT);
    cr_assert_not_null(strstr(comm_error(), "timeout"), "%s", comm_error());
}

typedef struct {
    _Atomic int count;
    char last[256];
} warnings_t;

static void keep_warning(const char *line, void *arg)
{
    warnings_t *warnings = arg;
    warnings->count++;
    snprintf(warnings->last, sizeof warnings->last, "%s", line);
}

static int clone_once(comm_t *comm, void *arg)
{
    (void)arg;
    comm_t *clone;
    COMM_TRY(comm_clone(comm, NULL, &clone));
    return comm_finalize(clone);
}

Test(settings, a_misspelt_name_gets_one_warning_for_the_job)
{
    static const char *const typed[][2] = {{"COMM_VERIFI", "COMM_VERIFY?"},
                                           {"COMM_TIMOUT", "COMM_TIMEOUT?"},
                                           {"COMM_TIME_OUT", "COMM_TIMEOUT?"},
                                           {"COMM_TIMEOUT_SECONDS", "COMM_TIMEOUT?"},
                                           {"comm_stats", "COMM_STATS?"},
                                           {"COMM_STATISTICS", "COMM_STATS?"},
                                           {"LATCOMM_SHM", "COMM_SHM?"},
                                           {"COM_SHM", "COMM_SHM?"},
                                           {"COMM_SMH", "COMM_SHM?"},
                                           {"COMM_TRACING", "COMM_TRACE?"},
                                           {"COMM_NUM_RANKS", "COMM_RANKS?"},
                                           {"COMM_RANK_PER_HOST", "COMM_RANKS_PER_HOST?"},
                                           {"COMM_RANKS_PER_NODE", "COMM_RANKS_PER_HOST?"},
                                           {"COMM_PROGRESS_CORE", "COMM_PROGRESS_CORES?"},
                                           {"COMM_SHM ", "COMM_SHM?"},
                                           {"COMMAND", NULL},
                                           {"COMMIT", NULL},
                                           {"COMM_WERROR", NULL},
                                           {"COMM_CUDA_ARCHITECTURES", NULL},
                                           {"OMPI_COMM_WORLD_RANK", NULL},
                                           {"COMM_QMP_PLAIN", NULL},
                                           {"COMM_VERIFY", NULL}};
    for (int i = 0; i < COUNT_OF(typed); i++) {
        warnings_t warnings = {0};
        setenv(typed[i][0], "1", 1);
        cr_assert_eq(comm_run(NULL, NULL, &COMM_OPTIONS(.ranks = 3, .log = keep_warning, .log_arg = &warnings),
                              clone_once, NULL),
                     0);
        cr_expect_eq(warnings.count, typed[i][1] != NULL, "%s: %s", typed[i][0], warnings.last);
        cr_expect(!typed[i][1] || (strstr(warnings.last, typed[i][0]) && strstr(warnings.last, typed[i][1])), "%s",
                  warnings.last);
        unsetenv(typed[i][0]);
    }
}

Test(settings, a_number_of_ranks_without_comm_run_gets_a_warning)
{
    warnings_t warnings = {0};
    comm_t *comm;
    setenv("COMM_RANKS", "4", 1);
    OK(comm_init(NULL, NULL, &COMM_OPTIONS(.log = keep_warning, .log_arg = &warnings), &comm));
    cr_assert(warnings.count == 1 && strstr(warnings.last, "COMM_RANKS is 4, but the job has 1 rank; only comm_run"));
    OK(comm_finalize(comm));
}
