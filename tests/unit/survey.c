/* The survey of hosts, on cards of machines that no test could run on. */
#include "bootstrap/survey.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdio.h>

typedef struct {
    int ranks;
    lc_card_t *cards;
    lc_assignment_t *assignments;
    lc_hosts_t hosts;
} job_t;

/* Ranks are dealt to the hosts in turn, and each is pinned to a core of its own. */
static job_t deal_cards(int ranks, int hosts)
{
    job_t job = {ranks, calloc((size_t)ranks, sizeof(lc_card_t)), calloc((size_t)ranks, sizeof(lc_assignment_t)), {0}};
    cr_assert(job.cards && job.assignments);
    for (int rank = 0; rank < ranks; rank++) {
        uint64_t host = (uint64_t)(rank % hosts);
        uint16_t core = (uint16_t)(rank / hosts);
        job.cards[rank] = (lc_card_t){.machine = host + 1,
                                      .likely_host = ~host,
                                      .host = host,
                                      .rack = host / 16,
                                      .pid_namespace = host + 1,
                                      .pid = rank + 1,
                                      .first_cpu = core,
                                      .last_cpu = core,
                                      .cpus = 1,
                                      .cpu_quota = UINT16_MAX};
        snprintf(job.cards[rank].name, LC_HOST_NAME_BYTES, "node%d", rank % hosts);
    }
    return job;
}

static void survey(job_t *job)
{
    void *scratch = malloc(lc_survey_hosts_scratch_bytes(job->ranks));
    void *table = malloc(lc_host_table_bytes(job->ranks, job->ranks));
    cr_assert(scratch && table);
    lc_survey_hosts(job->cards, job->ranks, scratch, table, job->assignments);
    lc_host_table_open(&job->hosts, table, job->ranks);
    free(scratch);
}

static void free_job(job_t *job)
{
    free(job->cards);
    free(job->assignments);
    free(job->hosts.table);
}

Test(survey, a_hundred_thousand_ranks_dealt_in_turn)
{
    enum { RANKS = 100000, HOSTS = 782 };
    job_t job = deal_cards(RANKS, HOSTS);
    survey(&job);
    int wrong = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        const lc_assignment_t *own = &job.assignments[rank];
        int host = rank % HOSTS;
        wrong += job.hosts.host_of[rank] != host || job.hosts.places[rank].rack != host / 16 || own->leader != host ||
                 own->member != rank / HOSTS || own->crowd != 1 || own->host_count != HOSTS ||
                 own->parent != (host ? (host - 1) / 2 : COMM_NO_RANK);
    }
    cr_assert_eq(wrong, 0);
    cr_assert_str_eq(job.hosts.names + (size_t)job.hosts.places[RANKS - 1].name * LC_HOST_NAME_BYTES, "node685");
    free_job(&job);
}

Test(survey, ranks_that_outnumber_their_cores_or_their_quota_are_a_crowd)
{
    job_t job = deal_cards(24, 3);
    for (int rank = 0; rank < job.ranks; rank += 3) {
        job.cards[rank].first_cpu = 0;
        job.cards[rank].last_cpu = 63;
        job.cards[rank].cpus = 2;
        job.cards[rank + 1].cpu_quota = 3;
    }
    survey(&job);
    cr_assert(job.assignments[0].crowd == 4 && job.assignments[1].crowd == 3 && job.assignments[2].crowd == 1);
    free_job(&job);
}

Test(survey, a_rank_without_the_file_joins_those_that_look_like_it)
{
    job_t job = deal_cards(4, 2);
    job.cards[3].open_error = EROFS;
    job.cards[3].host = job.cards[3].likely_host;
    survey(&job);
    cr_assert(job.hosts.host_of[3] == 1 && job.assignments[1].failed_rank == 3 &&
              job.assignments[1].open_error == EROFS);
    cr_assert_eq(job.assignments[0].open_error, 0);
    free_job(&job);
}
