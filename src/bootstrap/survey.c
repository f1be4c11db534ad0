#include "bootstrap/survey.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    uint64_t key;
    int rank;
} keyed_t;

typedef struct {
    lc_card_t *cards;
    int ranks;
    keyed_t *keyed; /* one key for each rank, filled in by rank and then sorted by number_keys */
    int *numbers;   /* for each rank, the number that number_keys gave to its key */
    int *by_number; /* working space with one entry for each of those numbers */
    int *host_of;
    lc_location_t *places;
    lc_assignment_t *assignments;
} survey_t;

size_t lc_host_table_bytes(int ranks, int names)
{
    return (size_t)ranks * (sizeof(int) + sizeof(lc_location_t)) + (size_t)names * LC_HOST_NAME_BYTES;
}

void lc_host_table_open(lc_hosts_t *hosts, void *table, int ranks)
{
    hosts->table = table;
    hosts->host_of = table;
    hosts->places = (const lc_location_t *)(hosts->host_of + ranks);
    hosts->names = (const char *)(hosts->places + ranks);
}

size_t lc_survey_hosts_scratch_bytes(int ranks)
{
    return (size_t)ranks * (sizeof(keyed_t) + 2 * sizeof(int));
}

static int compare_keyed(const void *left, const void *right)
{
    const keyed_t *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

/* Numbers the distinct keys in `keyed` from 0, in the order of the lowest rank that has each. It stores each rank's
 * number in `numbers`, and returns how many distinct keys there are. */
static int number_keys(const survey_t *survey)
{
    int count = 0, *numbers = survey->numbers;
    for (int rank = 0; rank < survey->ranks; rank++)
        survey->keyed[rank].rank = rank;
    qsort(survey->keyed, (size_t)survey->ranks, sizeof(keyed_t), compare_keyed);
    for (int i = 0, lowest = 0; i < survey->ranks; i++) {
        if (survey->keyed[i].key != survey->keyed[lowest].key)
            lowest = i;
        numbers[survey->keyed[i].rank] = survey->keyed[lowest].rank;
    }
    for (int rank = 0; rank < survey->ranks; rank++)
        numbers[rank] = numbers[rank] == rank ? count++ : numbers[numbers[rank]];
    return count;
}

/* As number_keys, where each rank's key is the 64-bit member at `offset` in its card. */
static int number_cards(const survey_t *survey, size_t offset)
{
    for (int rank = 0; rank < survey->ranks; rank++)
        memcpy(&survey->keyed[rank].key, (const char *)&survey->cards[rank] + offset, sizeof(uint64_t));
    return number_keys(survey);
}

/* Puts each rank that couldn't open the file in /dev/shm on the host of the ranks that have the same kernel, host name
 * and /dev/shm. All ranks of that host can then give that rank's error as the reason why they share no memory. */
static void join_lookalikes(const survey_t *survey)
{
    int count = number_cards(survey, offsetof(lc_card_t, likely_host)), *first_with_file = survey->by_number;
    for (int number = 0; number < count; number++)
        first_with_file[number] = -1;
    for (int rank = survey->ranks - 1; rank >= 0; rank--)
        if (!survey->cards[rank].open_error)
            first_with_file[survey->numbers[rank]] = rank;
    for (int rank = 0; rank < survey->ranks; rank++) {
        int other = first_with_file[survey->numbers[rank]];
        if (survey->cards[rank].open_error && other >= 0)
            survey->cards[rank].host = survey->cards[other].host;
    }
}

/* Groups the ranks into hosts, and fills in each rank's assignment. What holds for a whole host is first collected in
 * the assignment of its leader, and then copied to the host's other ranks. */
static void assign_hosts(const survey_t *survey)
{
    int hosts = number_cards(survey, offsetof(lc_card_t, host)), *leaders = survey->by_number;
    memcpy(survey->host_of, survey->numbers, (size_t)survey->ranks * sizeof(int));
    for (int rank = 0, hosts_met = 0; rank < survey->ranks; rank++) {
        const lc_card_t *card = &survey->cards[rank];
        if (survey->host_of[rank] == hosts_met) {
            leaders[hosts_met++] = rank;
            survey->assignments[rank] = (lc_assignment_t){.span = card->span, .host_count = hosts, .leader = rank};
        }
        lc_assignment_t *host = &survey->assignments[leaders[survey->host_of[rank]]];
        survey->places[rank].member = host->members++;
        host->span = card->span < host->span ? card->span : host->span;
        if (card->open_error && !host->open_error) {
            host->failed_rank = rank;
            host->open_error = card->open_error;
        }
    }
    for (int rank = 0; rank < survey->ranks; rank++) {
        int64_t host = survey->host_of[rank];
        lc_assignment_t *assignment = &survey->assignments[rank];
        *assignment = survey->assignments[leaders[host]];
        assignment->member = survey->places[rank].member;
        assignment->parent = host ? leaders[(host - 1) / 2] : COMM_NO_RANK;
        for (int i = 0; i < 2; i++)
            assignment->children[i] = 2 * host + 1 + i < hosts ? leaders[2 * host + 1 + i] : COMM_NO_RANK;
    }
}

/* Gives each rank the number of its rack. All ranks of a host take the rack label of their leader. */
static void number_racks(const survey_t *survey)
{
    for (int rank = 0; rank < survey->ranks; rank++)
        survey->keyed[rank].key = survey->cards[survey->assignments[rank].leader].rack;
    number_keys(survey);
    for (int rank = 0; rank < survey->ranks; rank++)
        survey->places[rank].rack = survey->numbers[rank];
}

static void record_names(const survey_t *survey, char *names)
{
    for (int rank = 0; rank < survey->ranks; rank++)
        survey->keyed[rank].key = lc_hash_text(0, survey->cards[rank].name, strlen(survey->cards[rank].name));
    int count = number_keys(survey);
    for (int rank = 0; rank < survey->ranks; rank++) {
        survey->places[rank].name = survey->numbers[rank];
        survey->assignments[rank].name_count = count;
        memcpy(names + (size_t)survey->numbers[rank] * LC_HOST_NAME_BYTES, survey->cards[rank].name,
               LC_HOST_NAME_BYTES);
    }
}

static void raise_crowd(lc_assignment_t *assignment, int ranks, int cores)
{
    unsigned crowd = (unsigned)((ranks + cores - 1) / cores);
    assignment->crowd = crowd > assignment->crowd ? crowd : assignment->crowd;
}

/* Records each rank's PID and PID namespace, and sets its `crowd` to at least the number of ranks for each core of its
 * CPU quota. Ranks in one PID namespace are taken to be in one container, and so to share that quota. */
static void record_processes(const survey_t *survey)
{
    int count = number_cards(survey, offsetof(lc_card_t, pid_namespace)), *sharers = survey->by_number;
    memset(sharers, 0, (size_t)count * sizeof(int));
    for (int rank = 0; rank < survey->ranks; rank++)
        sharers[survey->numbers[rank]]++;
    for (int rank = 0; rank < survey->ranks; rank++) {
        const lc_card_t *card = &survey->cards[rank];
        /* Thread ranks have no PID or namespace on their cards, but they are known to be in one process. */
        bool is_known = card->pid_namespace || !card->pid;
        survey->places[rank].pid = card->pid;
        survey->places[rank].pid_namespace = card->pid_namespace ? survey->numbers[rank] : -1;
        raise_crowd(&survey->assignments[rank], is_known ? sharers[survey->numbers[rank]] : 1, card->cpu_quota);
    }
}

/* Estimates how many cores a machine's `count` ranks may use between them. `ranks` is sorted by affinity mask. The
 * cores of the distinct masks are added up as if no two overlapped, but the result is capped at the number of cores
 * from the lowest in any mask to the highest. */
static int count_cores(const survey_t *survey, const keyed_t *ranks, int count)
{
    int cores = 0, first = UINT16_MAX, last = 0;
    for (int i = 0; i < count; i++) {
        const lc_card_t *card = &survey->cards[ranks[i].rank];
        cores += !i || ranks[i].key != ranks[i - 1].key ? card->cpus : 0;
        first = card->first_cpu < first ? card->first_cpu : first;
        last = card->last_cpu > last ? card->last_cpu : last;
    }
    cores = cores < last - first + 1 ? cores : last - first + 1;
    return cores > 0 ? cores : 1;
}

static void record_machines(const survey_t *survey)
{
    enum { CPU_BITS = 11, MASK_BITS = 3 * CPU_BITS };
    number_cards(survey, offsetof(lc_card_t, machine));
    for (int rank = 0; rank < survey->ranks; rank++) {
        const lc_card_t *card = &survey->cards[rank];
        uint64_t machine = (uint64_t)survey->numbers[rank];
        survey->keyed[rank].key =
            ((machine << CPU_BITS | card->first_cpu) << CPU_BITS | card->last_cpu) << CPU_BITS | card->cpus;
    }
    number_keys(survey);
    const keyed_t *keyed = survey->keyed;
    for (int first = 0, end = 0; first < survey->ranks; first = end) {
        while (end < survey->ranks && keyed[end].key >> MASK_BITS == keyed[first].key >> MASK_BITS)
            end++;
        int cores = count_cores(survey, keyed + first, end - first);
        for (int i = first; i < end; i++)
            raise_crowd(&survey->assignments[keyed[i].rank], end - first, cores);
    }
}

void lc_survey_hosts(lc_card_t *cards, int ranks, void *scratch, void *table, lc_assignment_t *assignments)
{
    lc_hosts_t hosts;
    lc_host_table_open(&hosts, table, ranks);
    int *numbers = (int *)((keyed_t *)scratch + ranks);
    survey_t survey = {
        cards,      ranks, scratch, numbers, numbers + ranks, (int *)hosts.host_of, (lc_location_t *)hosts.places,
        assignments};
    join_lookalikes(&survey);
    assign_hosts(&survey);
    number_racks(&survey);
    record_names(&survey, (char *)hosts.names);
    record_processes(&survey);
    record_machines(&survey);
}
