/* Runs the registered cases, in the order of their names, within one comm_run. */
#include "conformance.h"

#include "backends.h"
#include "pool.h"
#include "traffic.h"

#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "usage: conformance [--ranks N | --processes N] [--restricted | --few-tags] [--slow] [--after CASE]\n"
    "                   [--threads N] [PATTERN...]\n"
    "A pattern is part of a case's name (suite/title), or a shell wildcard for all of it.\n";

typedef struct {
    int ranks;
    int threads; /* that each rank lends to its family; 0 for none */
    bool slow;
    const char *after; /* only the cases whose names come after this one */
    char **patterns;
    int pattern_count;
} selection_t;

static conformance_case_t *cases;

void conformance_register(conformance_case_t *test)
{
    conformance_case_t **place = &cases;
    while (*place && strcmp((*place)->name, test->name) < 0)
        place = &(*place)->next;
    test->next = *place;
    *place = test;
}

static bool is_selected(const conformance_case_t *test, const selection_t *selection)
{
    bool matches = selection->pattern_count == 0;
    for (int i = 0; i < selection->pattern_count; i++)
        matches |= strstr(test->name, selection->patterns[i]) || fnmatch(selection->patterns[i], test->name, 0) == 0;
    return matches && test->slow == selection->slow && strcmp(test->name, selection->after) > 0;
}

static bool is_skipped(const comm_t *comm, const conformance_case_t *test, char *reason, size_t size)
{
    int needed = test->ranks > test->min_ranks ? test->ranks : test->min_ranks;
    if (comm_size(comm) < needed)
        return snprintf(reason, size, "needs %d ranks", needed) > 0;
    if (test->backend && strcmp(test->backend, comm_backend_name(comm)) != 0)
        return snprintf(reason, size, "needs the %s backend", test->backend) > 0;
    return false;
}

static void run_case(comm_t *comm, const conformance_case_t *test)
{
    if (test->ranks == 0 || test->ranks == comm_size(comm)) {
        test->run(comm);
        return;
    }
    /* A split, since on QMP a team has no communicator of the backend's, and so can't be cloned. */
    comm_t *part;
    OK(comm_split(comm, comm_rank(comm) < test->ranks ? 0 : COMM_NO_COLOR, 0, &part));
    if (part)
        test->run(part);
    OK(comm_free(part));
}

static int run_cases(comm_t *comm, void *arg)
{
    const selection_t *selection = arg;
    CHECK(selection->ranks == 0 || selection->ranks == comm_size(comm),
          "expected %d ranks: does the launcher belong to the MPI of this build?", selection->ranks);
    bool reports = comm_rank(comm) == 0;
    const char *obstacle = conformance_obstacle ? conformance_obstacle(comm) : NULL;
    if (obstacle && reports)
        puts(obstacle);
    if (obstacle) {
        await_all_ranks(comm);
        return 77;
    }
    int passed = 0;
    int skipped = 0;
    for (const conformance_case_t *test = cases; test; test = test->next) {
        char reason[64];
        if (!is_selected(test, selection))
            continue;
        if (is_skipped(comm, test, reason, sizeof reason)) {
            skipped++;
            if (reports)
                printf("skipped %s: %s\n", test->name, reason);
            continue;
        }
        conformance_current = test->name;
        if (reports)
            printf("running %s\n", test->name);
        pool_t *pool = selection->threads ? pool_lend(comm, selection->threads, false) : NULL;
        run_case(comm, test);
        pool_take_back(pool);
        await_all_ranks(comm);
        passed++;
    }
    if (reports)
        printf("%d cases passed, %d skipped, on %d ranks of %s\n", passed, skipped, comm_size(comm),
               comm_backend_name(comm));
    return 0;
}

int main(int argc, char **argv)
{
    static const struct option flags[] = {
        {"ranks", required_argument, NULL, 'n'},   {"processes", required_argument, NULL, 'p'},
        {"threads", required_argument, NULL, 't'}, {"restricted", no_argument, NULL, 'r'},
        {"few-tags", no_argument, NULL, 'f'},      {"slow", no_argument, NULL, 's'},
        {"after", required_argument, NULL, 'a'},   {0}};
    comm_options_t options = COMM_OPTIONS(.ranks = 0);
    selection_t selection = {.after = ""};
    int processes = 0;
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        char *end = NULL;
        if (flag == 'n')
            options.ranks = selection.ranks = (int)strtol(optarg, &end, 10);
        else if (flag == 'p')
            processes = selection.ranks = (int)strtol(optarg, &end, 10);
        else if (flag == 't')
            selection.threads = (int)strtol(optarg, &end, 10);
        else if (flag == 'r')
            options.backend = restricted_backend();
        else if (flag == 'f')
            options.backend = few_tags_backend();
        else if (flag == 's')
            selection.slow = true;
        else if (flag == 'a')
            selection.after = optarg;
        if (flag == '?' || processes > MOST_PROCESSES ||
            (end && (*end || (flag == 't' ? selection.threads : selection.ranks) < 1))) {
            fputs(usage, stderr);
            return 2;
        }
    }
    selection.patterns = argv + optind;
    selection.pattern_count = argc - optind;

    const conformance_case_t *first = cases;
    while (first && !is_selected(first, &selection))
        first = first->next;
    if (!first && !*selection.after) {
        fputs("conformance: no case matches\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (processes) {
        become_processes(processes);
        options.backend = socket_backend();
    }
    return comm_run(&argc, &argv, &options, run_cases, &selection);
}
