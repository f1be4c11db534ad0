#include "bootstrap/hosts.h"

#include "base/hash.h"
#include "bootstrap/agree.h"
#include "core/wait.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CPU_WORDS = 16 };

/* What each rank says of itself. */
typedef struct {
    uint64_t nonce[2];
    uint64_t kernel; /* the same in all containers of a machine */
    uint64_t likely_host, rack, shuffle;
    uint64_t pid_space; /* equal where `pid` means the same; 0 if unknown */
    uint64_t cpus[CPU_WORDS];
    int thread, pid;
    char name[LC_HOST_NAME_BYTES];
} card_t;

/* How a step of setting up shared memory went on one rank. */
typedef struct {
    uint64_t host; /* equal for ranks of one host */
    uint64_t span;
    int error, unused;
} step_t;

typedef struct {
    uint64_t key;
    int rank;
} keyed_t;

typedef struct {
    comm_t *root;
    const char *call;
    card_t *cards;
    step_t *steps;
    keyed_t *keyed;
    int *first; /* by rank: the lowest rank with the same key */
} survey_t;

/* 0 if unknown. */
static uint64_t boot_identity(void)
{
    char boot_id[64] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    bool known = file && fgets(boot_id, sizeof boot_id, file);
    if (file)
        (void)fclose(file);
    return known ? lc_hash_text(0, boot_id, strlen(boot_id)) : 0;
}

static int fill_card(comm_t *root, const char *call, card_t *card)
{
    lc_family_t *family = root->family;
    *card = (card_t){.rack = family->settings.rack, .shuffle = family->settings.shuffle, .thread = family->thread};
    if (getrandom(card->nonce, sizeof card->nonce, 0) != sizeof card->nonce ||
        gethostname(card->name, sizeof card->name - 1) != 0)
        return lc_fail(root, COMM_ERR_SYSTEM, call, "can't get random bytes and the host name: %s", strerror(errno));
    if (!family->registry) {
        struct stat shm, pids;
        uint64_t boot = boot_identity();
        card->kernel = boot ? boot : lc_hash_text(0, card->name, strlen(card->name));
        card->pid = getpid();
        if (boot && stat("/proc/self/ns/pid", &pids) == 0)
            card->pid_space = lc_hash_value(boot, pids.st_ino);
        card->likely_host = lc_hash_value(lc_hash_text(card->kernel, card->name, strlen(card->name)),
                                          stat("/dev/shm", &shm) == 0 ? shm.st_dev : 0);
    }
    card->likely_host = lc_hash_value(card->likely_host, (uint64_t)family->pretended_host);
    if (sched_getaffinity(0, sizeof card->cpus, (cpu_set_t *)card->cpus) != 0)
        memset(card->cpus, 0xff, sizeof card->cpus);
    return COMM_OK;
}

/* Rounded up. */
static unsigned ranks_per_core(const survey_t *survey)
{
    uint64_t cpus[CPU_WORDS] = {0};
    int ranks = 0, cores = 0;
    for (int rank = 0; rank < survey->root->size; rank++) {
        if (survey->cards[rank].kernel != survey->cards[survey->root->rank].kernel)
            continue;
        ranks++;
        for (int i = 0; i < CPU_WORDS; i++)
            cpus[i] |= survey->cards[rank].cpus[i];
    }
    for (int i = 0; i < CPU_WORDS; i++)
        cores += __builtin_popcountll(cpus[i]);
    return cores ? (unsigned)((ranks + cores - 1) / cores) : 1;
}

static void read_cards(const survey_t *survey)
{
    lc_family_t *family = survey->root->family;
    const card_t *mine = &survey->cards[survey->root->rank];
    unsigned crowd = ranks_per_core(survey);
    family->spins = crowd > 1 ? 0 : LC_MOST_SPINS; /* spinning helps only while every rank has a core */
    family->slowdown = (crowd + 3) / 4;
    for (int rank = 0; rank < survey->root->size; rank++) {
        const card_t *card = &survey->cards[rank];
        if (mine->pid_space && card->pid_space == mine->pid_space)
            family->places[rank].pid = card->pid;
        if (!family->settings.shuffle) /* it changes how plans are laid out, so one rank's seed serves all */
            family->settings.shuffle = card->shuffle;
    }
}

static int compare_keyed(const void *left, const void *right)
{
    const keyed_t *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

/* From keyed[].key, by rank. Turns `first` into numbers from 0 in the order of the lowest ranks, and counts them. */
static int number_keys(const survey_t *survey)
{
    int size = survey->root->size, count = 0;
    for (int rank = 0; rank < size; rank++)
        survey->keyed[rank].rank = rank;
    qsort(survey->keyed, (size_t)size, sizeof(keyed_t), compare_keyed);
    for (int i = 0, start = 0; i < size; i++) {
        if (survey->keyed[i].key != survey->keyed[start].key)
            start = i;
        survey->first[survey->keyed[i].rank] = survey->keyed[start].rank;
    }
    for (int rank = 0; rank < size; rank++)
        survey->first[rank] = survey->first[rank] == rank ? count++ : survey->first[survey->first[rank]];
    return count;
}

static bool record_names(const survey_t *survey)
{
    lc_family_t *family = survey->root->family;
    for (int rank = 0; rank < survey->root->size; rank++)
        survey->keyed[rank].key = lc_hash_text(0, survey->cards[rank].name, strlen(survey->cards[rank].name));
    family->host_names = calloc((size_t)number_keys(survey) + 1, LC_HOST_NAME_BYTES);
    for (int rank = 0; family->host_names && rank < survey->root->size; rank++) {
        family->places[rank].name = survey->first[rank];
        family->places[rank].thread = survey->cards[rank].thread;
        memcpy(family->host_names[survey->first[rank]], survey->cards[rank].name, LC_HOST_NAME_BYTES);
    }
    return family->host_names;
}

static void record_hosts(const survey_t *survey)
{
    lc_family_t *family = survey->root->family;
    int size = survey->root->size;
    for (int rank = 0; rank < size; rank++)
        survey->keyed[rank].key = survey->steps[rank].host;
    family->host_count = number_keys(survey);
    for (int rank = 0; rank < size; rank++)
        family->places[rank].host = survey->first[rank];

    /* A host takes its lowest rank's label. */
    for (int rank = size - 1; rank >= 0; rank--)
        survey->first[family->places[rank].host] = rank;
    for (int rank = 0; rank < size; rank++)
        survey->keyed[rank].key = survey->cards[survey->first[family->places[rank].host]].rack;
    number_keys(survey);
    for (int rank = 0; rank < size; rank++)
        family->places[rank].rack = survey->first[rank];
}

static bool is_local(const lc_family_t *family, int rank)
{
    return family->places[rank].host == family->places[family->root->rank].host;
}

/* Shares how a step went. If it failed anywhere on this host, sets the reason for doing without shared memory. */
static int compare_notes(const survey_t *survey, const char *action, int error)
{
    lc_family_t *family = survey->root->family;
    COMM_TRY(lc_gather_all(survey->root, survey->call, &(step_t){.error = error}, survey->steps, sizeof(step_t)));
    for (int rank = 0; rank < survey->root->size && !*family->no_shm_reason; rank++)
        if (is_local(family, rank) && survey->steps[rank].error)
            lc_append(family->no_shm_reason, sizeof family->no_shm_reason, "rank %d can't %s shared memory: %s", rank,
                      action, strerror(survey->steps[rank].error));
    return COMM_OK;
}

/* A rank that opened no file joins the ranks that look like it, so that they can say why they can't share with it. */
static void join_lookalikes(const survey_t *survey)
{
    int size = survey->root->size;
    for (int rank = 0; rank < size; rank++)
        survey->keyed[rank].key = survey->cards[rank].likely_host;
    number_keys(survey);
    for (int rank = 0; rank < size; rank++)
        survey->keyed[survey->first[rank]].key = survey->cards[rank].likely_host;
    for (int rank = size - 1; rank >= 0; rank--)
        if (!survey->steps[rank].error)
            survey->keyed[survey->first[rank]].key = survey->steps[rank].host;
    for (int rank = 0; rank < size; rank++)
        if (survey->steps[rank].error)
            survey->steps[rank].host = survey->keyed[survey->first[rank]].key;
}

/* Ranks that opened the same file are a host. */
static int meet_in_file(const survey_t *survey)
{
    lc_family_t *family = survey->root->family;
    step_t step = {survey->cards[survey->root->rank].likely_host, lc_segment_affordable_span(), 0, 0};
    if (!family->registry) {
        int leader = 0;
        step.error = lc_segment_join(&family->segment, survey->cards[0].nonce, family->pretended_host,
                                     survey->root->rank, &leader);
        if (!step.error)
            step.host = (uint64_t)leader;
    }
    int status = lc_gather_all(survey->root, survey->call, &step, survey->steps, sizeof step);
    lc_segment_remove_name(&family->segment);
    if (status == COMM_OK)
        join_lookalikes(survey);
    return status;
}

static uint64_t proof_of(const survey_t *survey, int rank)
{
    return lc_hash_value(survey->cards[0].nonce[1], (uint64_t)rank);
}

static int map_slice(const survey_t *survey)
{
    lc_family_t *family = survey->root->family;
    lc_segment_t *segment = &family->segment;
    size_t span = SIZE_MAX;
    for (int rank = 0; rank < survey->root->size; rank++) {
        if (!is_local(family, rank))
            continue;
        if (survey->steps[rank].error) {
            lc_append(family->no_shm_reason, sizeof family->no_shm_reason, "rank %d can't open a file in /dev/shm: %s",
                      rank, strerror(survey->steps[rank].error));
            return 0;
        }
        segment->index += rank < survey->root->rank;
        segment->members++;
        span = survey->steps[rank].span < span ? survey->steps[rank].span : span;
    }
    segment->slice_bytes = lc_segment_slice_bytes(span, segment->members ? segment->members : 1);
    size_t rings = lc_rings_bytes(segment->members);
    if (segment->slice_bytes < rings)
        return ENOMEM;
    uint64_t key = lc_hash_value(survey->cards[0].nonce[0], (uint64_t)family->pretended_host);
    int error = family->registry ? lc_registry_map(family->registry, key, segment) : lc_segment_map(segment);
    if (!error)
        error = lc_segment_reserve(segment, (size_t)segment->index * segment->slice_bytes, rings);
    if (error)
        return error;
    lc_heap_init(&family->heap, segment, rings);
    atomic_store(&lc_segment_member(segment, segment->index)->proof, proof_of(survey, survey->root->rank));
    return lc_bounce_pool_init(&family->staging, &family->heap) ? 0 : ENOSPC;
}

static int check_proofs(const survey_t *survey)
{
    lc_family_t *family = survey->root->family;
    for (int rank = 0, member = 0; !*family->no_shm_reason && rank < survey->root->size; rank++)
        if (is_local(family, rank) &&
            atomic_load(&lc_segment_member(&family->segment, member++)->proof) != proof_of(survey, rank))
            return EXDEV;
    return 0;
}

static int share_memory(const survey_t *survey)
{
    lc_family_t *family = survey->root->family;
    COMM_TRY(compare_notes(survey, "reserve", map_slice(survey)));
    COMM_TRY(compare_notes(survey, "see the others'", check_proofs(survey)));
    if (*family->no_shm_reason) {
        lc_hosts_leave(family);
        return COMM_OK;
    }
    for (int rank = 0, member = 0; rank < survey->root->size; rank++) {
        if (!is_local(family, rank))
            continue;
        family->places[rank].member = member++;
        if (family->peers[rank])
            lc_ring_pair_init(&family->peers[rank]->ring, &family->segment, family->places[rank].member);
    }
    return COMM_OK;
}

static int conduct(const survey_t *survey, const card_t *card)
{
    comm_t *root = survey->root;
    lc_family_t *family = root->family;
    COMM_TRY(lc_gather_all(root, survey->call, card, survey->cards, sizeof *card));
    read_cards(survey);
    if (family->settings.shm)
        COMM_TRY(meet_in_file(survey));
    else
        for (int rank = 0; rank < root->size; rank++)
            survey->steps[rank].host = survey->cards[rank].likely_host;
    record_hosts(survey);
    if (family->settings.shm)
        COMM_TRY(share_memory(survey));
    else
        lc_append(family->no_shm_reason, sizeof family->no_shm_reason, "shared memory is switched off (COMM_SHM)");
    bool recorded = record_names(survey) && lc_hosts_number(root);
    return lc_agree(root, survey->call, recorded ? COMM_OK : lc_out_of_memory(root, survey->call));
}

int lc_hosts_discover(comm_t *root, const char *call)
{
    size_t size = (size_t)root->size;
    survey_t survey = {root,
                       call,
                       calloc(size, sizeof(card_t)),
                       calloc(size, sizeof(step_t)),
                       calloc(size, sizeof(keyed_t)),
                       calloc(size, sizeof(int))};
    card_t card;
    bool allocated = survey.cards && survey.steps && survey.keyed && survey.first;
    int status = lc_agree(root, call, allocated ? fill_card(root, call, &card) : lc_out_of_memory(root, call));
    if (allocated && status == COMM_OK)
        status = conduct(&survey, &card);
    free(survey.cards);
    free(survey.steps);
    free(survey.keyed);
    free(survey.first);
    return status;
}

void lc_hosts_announce_end(lc_family_t *family)
{
    if (family->places[family->root->rank].member >= 0)
        atomic_store(&lc_segment_member(&family->segment, family->segment.index)->ended, 1);
}

void lc_hosts_leave(lc_family_t *family)
{
    lc_bounce_pool_destroy(&family->staging);
    lc_heap_destroy(&family->heap);
    if (family->registry && family->segment.base)
        lc_registry_unmap(family->registry, &family->segment);
    lc_segment_close(&family->segment);
}

bool lc_hosts_number(comm_t *comm)
{
    const lc_family_t *family = comm->family;
    int *number_after = calloc((size_t)family->host_count, sizeof(int)); /* 0 until the host is met */
    comm->hosts = malloc((size_t)comm->size * sizeof(int));
    bool allocated = number_after && comm->hosts;
    for (int rank = 0; allocated && rank < comm->size; rank++) {
        int global = lc_global_rank(comm, rank);
        int *number = &number_after[family->places[global].host];
        if (!*number)
            *number = ++comm->host_count;
        comm->hosts[rank] = *number - 1;
        comm->host_size += is_local(family, global);
        comm->host_rank += is_local(family, global) && rank < comm->rank;
    }
    free(number_after);
    return allocated;
}
