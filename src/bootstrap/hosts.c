/* Finds out which ranks share a host. Each host receives the resulting table of all ranks only once. The steps are:
 *  1. Each rank opens a file in /dev/shm under a name that is new to the job. Ranks that get the same file are a host.
 *  2. Rank 0 gathers each rank's description (its card), works out the table of hosts, and sends each rank a reply.
 *  3. The table passes down a tree of the hosts' lowest ranks (their leaders), while all ranks map their host's file.
 *  4. Each leader checks that it sees what its host's ranks wrote into the file. It then copies the table into the
 *     file, and tells them where it is. */
#include "bootstrap/hosts.h"

#include "base/hash.h"
#include "bootstrap/agree.h"
#include "message/peer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* Values that all ranks must have in common. `nonce` is a random number from rank 0, after which the job's files in
 * /dev/shm are named. */
typedef struct {
    uint64_t nonce[2];
    /* The COMM_SHUFFLE seed of the lowest rank that has one. Ranks without a seed take this one, because shuffling
     * changes how plans are laid out, and so must be on for all ranks or for none. */
    uint64_t shuffle;
} job_values_t;

/* What a leader tells its host's ranks: where the table of hosts is, and whether shared memory works. */
typedef struct {
    uint64_t table; /* the table's offset in shared memory, or 0 if the table follows in a message of its own */
    int failed_rank, error;
} leader_reply_t;

typedef struct {
    comm_t *root;
    const char *call;
    job_values_t job;
    /* The cards of the ranks in this rank's subtree (see lc_subtree_size), starting with its own. */
    lc_card_t *cards;
    /* Rank 0's replies to those cards, in the same order. */
    lc_assignment_t *assignments;
    void *scratch; /* working memory for lc_survey_hosts, on rank 0 only */
    void *table;   /* this rank's private copy of the table of hosts */
    size_t table_bytes;
} discovery_t;

static void merge_jobs(void *into, const void *from)
{
    job_values_t *job = into;
    job->shuffle = job->shuffle ? job->shuffle : ((const job_values_t *)from)->shuffle;
}

static int prepare(discovery_t *self)
{
    comm_t *root = self->root;
    self->cards = malloc((size_t)lc_subtree_size(root) * sizeof *self->cards);
    self->assignments = malloc((size_t)lc_subtree_size(root) * sizeof *self->assignments);
    if (root->rank == 0) {
        self->scratch = malloc(lc_survey_hosts_scratch_bytes(root->size));
        self->table = malloc(lc_host_table_bytes(root->size, root->size));
    }
    if (!self->cards || !self->assignments || (root->rank == 0 && (!self->scratch || !self->table)))
        return lc_out_of_memory(root, self->call);
    self->job.shuffle = lc_settings(root)->shuffle;
    if (getrandom(self->job.nonce, sizeof self->job.nonce, 0) != sizeof self->job.nonce)
        return lc_fail(root, COMM_ERR_SYSTEM, self->call, "can't get random bytes: %s", strerror(errno));
    return lc_card_fill(root, self->call, self->cards);
}

static int get_assignment(discovery_t *self)
{
    comm_t *root = self->root;
    lc_family_t *family = root->family;
    job_values_t other;
    COMM_TRY(lc_fold_all(root, self->call, &self->job, &other, sizeof other, merge_jobs));
    if (family->settings.shm && !family->thread.registry) {
        int first_to_open = 0;
        self->cards->open_error = lc_segment_join(&family->shared.segment, self->job.nonce, family->hosts.pretended,
                                                  root->rank, &first_to_open);
        if (!self->cards->open_error)
            self->cards->host = (uint64_t)first_to_open;
    }
    int status = lc_tree_gather(root, self->call, self->cards, sizeof *self->cards);
    if (status == COMM_OK && root->rank == 0)
        lc_survey_hosts(self->cards, root->size, self->scratch, self->table, self->assignments);
    if (status == COMM_OK)
        status = lc_tree_scatter(root, self->call, self->assignments, sizeof *self->assignments);
    /* By now every rank has opened the file, or never will. */
    lc_segment_remove_name(&family->shared.segment);
    return status;
}

static uint64_t proof_of(const discovery_t *self, int rank)
{
    return lc_hash_value(self->job.nonce[1], (uint64_t)rank);
}

/* Maps the host's segment, sets up this rank's slice of it, and writes the value there that the leader will check.
 * Returns 0 or an errno value. */
static int map_slice(const discovery_t *self)
{
    lc_family_t *family = self->root->family;
    lc_segment_t *segment = &family->shared.segment;
    segment->index = self->assignments->member;
    segment->members = self->assignments->members;
    segment->slice_bytes = lc_segment_slice_bytes(self->assignments->span, segment->members);
    size_t rings = lc_rings_bytes(segment->members);
    if (segment->slice_bytes < rings)
        return ENOMEM;
    uint64_t key = lc_hash_value(self->job.nonce[0], (uint64_t)family->hosts.pretended);
    int error =
        family->thread.registry ? lc_registry_map(family->thread.registry, key, segment) : lc_segment_map(segment);
    if (!error)
        error = lc_segment_reserve(segment, (size_t)segment->index * segment->slice_bytes, rings);
    if (error)
        return error;
    lc_heap_init(&family->shared.heap, segment, rings);
    atomic_store(&lc_segment_member(segment, segment->index)->proof, proof_of(self, self->root->rank));
    return lc_bounce_pool_init(&family->shared.bounce_pool, &family->shared.heap) ? 0 : ENOSPC;
}

static void close_shared_memory(lc_family_t *family)
{
    family->shared.is_usable = false;
    lc_bounce_pool_destroy(&family->shared.bounce_pool);
    lc_heap_destroy(&family->shared.heap);
    if (family->thread.registry && family->shared.segment.base)
        lc_registry_unmap(family->thread.registry, &family->shared.segment);
    lc_segment_close(&family->shared.segment);
}

/* Returns the next rank after `rank` on this leader's host, or root->size if there is none. */
static int next_member(const discovery_t *self, int rank)
{
    const int *host_of = self->table;
    while (++rank < self->root->size && host_of[rank] != host_of[self->root->rank])
        ;
    return rank;
}

/* Called on a host's leader. Receives from each other rank of the host whether it could map the segment, and leaves the
 * first failure in `verdict`, which starts as the leader's own result. Having opened the same file doesn't prove that
 * ranks share memory, so the leader also looks for the value that each rank wrote into its slice. */
static int hear_members(const discovery_t *self, leader_reply_t *verdict)
{
    comm_t *root = self->root;
    for (int rank = next_member(self, root->rank), member = 1; rank < root->size;
         rank = next_member(self, rank), member++) {
        int error = 0;
        COMM_TRY(lc_setup_move(root, self->call, LC_RECV, rank, &error, sizeof error));
        if (verdict->error)
            continue;
        if (!error && atomic_load(&lc_segment_member(lc_segment(root), member)->proof) != proof_of(self, rank))
            error = EXDEV;
        *verdict = (leader_reply_t){.failed_rank = rank, .error = error};
    }
    return COMM_OK;
}

static int lead(const discovery_t *self, bool shares, leader_reply_t *verdict)
{
    comm_t *root = self->root;
    const lc_assignment_t *own = self->assignments;
    lc_tree_node_t node = {own->parent, {own->children[0], own->children[1], COMM_NO_RANK, COMM_NO_RANK}};
    COMM_TRY(lc_tree_pass_down(root, self->call, &node, self->table, self->table_bytes));
    if (shares)
        COMM_TRY(hear_members(self, verdict));
    void *shared = shares && !verdict->error && own->members > 1
                       ? lc_shared_allocate(root, self->table_bytes, own->members)
                       : NULL;
    if (shared)
        verdict->table = lc_shared_offset(root, memcpy(shared, self->table, self->table_bytes));
    for (int rank = next_member(self, root->rank); rank < root->size; rank = next_member(self, rank)) {
        COMM_TRY(lc_setup_move(root, self->call, LC_SEND, rank, verdict, sizeof *verdict));
        if (!shared)
            COMM_TRY(lc_setup_move(root, self->call, LC_SEND, rank, self->table, self->table_bytes));
    }
    return COMM_OK;
}

static int follow(const discovery_t *self, bool shares, leader_reply_t *verdict)
{
    comm_t *root = self->root;
    int leader = self->assignments->leader;
    if (shares)
        COMM_TRY(lc_setup_move(root, self->call, LC_SEND, leader, &verdict->error, sizeof verdict->error));
    COMM_TRY(lc_setup_move(root, self->call, LC_RECV, leader, verdict, sizeof *verdict));
    return verdict->table ? COMM_OK : lc_setup_move(root, self->call, LC_RECV, leader, self->table, self->table_bytes);
}

/* Returns whether the host has shared memory. If not, it writes the reason to `no_shm_reason`, which users see when
 * they ask about a route. */
static bool judge(const discovery_t *self, const leader_reply_t *verdict)
{
    lc_shared_t *shared = &self->root->family->shared;
    const lc_assignment_t *own = self->assignments;
    char *reason = shared->no_shm_reason;
    if (!lc_settings(self->root)->shm)
        lc_append(reason, sizeof shared->no_shm_reason, "shared memory is switched off (COMM_SHM)");
    else if (own->open_error)
        lc_append(reason, sizeof shared->no_shm_reason, "rank %d can't open a file in /dev/shm: %s", own->failed_rank,
                  strerror(own->open_error));
    else if (verdict->error)
        lc_append(reason, sizeof shared->no_shm_reason, "rank %d can't %s shared memory: %s", verdict->failed_rank,
                  verdict->error == EXDEV ? "see the others'" : "reserve", strerror(verdict->error));
    return !*reason;
}

static void settle(discovery_t *self, const leader_reply_t *verdict)
{
    comm_t *root = self->root;
    lc_family_t *family = root->family;
    const lc_assignment_t *own = self->assignments;
    family->hosts.count = root->host_count = own->host_count;
    family->hosts.table_is_shared = verdict->table;
    lc_host_table_open(&family->hosts, verdict->table ? lc_shared_at(root, verdict->table) : self->table, root->size);
    if (!verdict->table)
        self->table = NULL;
    root->hosts = family->hosts.host_of;
    root->host_rank = own->member;
    root->host_size = own->members;
    if (!family->settings.shuffle)
        family->settings.shuffle = self->job.shuffle;
    family->shared.is_usable = judge(self, verdict);
    if (family->shared.is_usable)
        lc_peers_open_rings(family);
    else
        close_shared_memory(family);
}

static int discover(discovery_t *self)
{
    comm_t *root = self->root;
    COMM_TRY(get_assignment(self));
    const lc_assignment_t *own = self->assignments;
    lc_progress_set_crowd(&root->family->progress, own->crowd);
    self->table_bytes = lc_host_table_bytes(root->size, own->name_count);
    if (!self->table) /* if the table comes through shared memory, this copy's pages are never touched */
        self->table = malloc(self->table_bytes);
    COMM_TRY(lc_agree(root, self->call, self->table ? COMM_OK : lc_out_of_memory(root, self->call)));
    if (!self->table)
        return COMM_ERR_MEMORY;
    bool shares = lc_settings(root)->shm && !own->open_error;
    leader_reply_t verdict = {.failed_rank = root->rank, .error = shares ? map_slice(self) : 0};
    COMM_TRY((own->member ? follow : lead)(self, shares, &verdict));
    settle(self, &verdict);
    return COMM_OK;
}

int lc_hosts_discover(comm_t *root, const char *call)
{
    discovery_t self = {.root = root, .call = call};
    int prepared = prepare(&self), status = lc_agree(root, call, prepared);
    if (prepared == COMM_OK && status == COMM_OK)
        status = discover(&self);
    free(self.cards);
    free(self.assignments);
    free(self.scratch);
    free(self.table);
    return status;
}

void lc_hosts_announce_end(lc_family_t *family)
{
    if (family->shared.is_usable)
        atomic_store(&lc_segment_member(&family->shared.segment, family->shared.segment.index)->ended, 1);
}

void lc_hosts_leave(lc_family_t *family)
{
    if (family->hosts.table_is_shared)
        lc_shared_release(family->root, family->hosts.table);
    else
        free(family->hosts.table);
    family->hosts = (lc_hosts_t){0};
    family->root->hosts = NULL;
    close_shared_memory(family);
}

bool lc_hosts_number(comm_t *comm)
{
    const lc_family_t *family = comm->family;
    /* For each of the family's hosts, its number in `comm` plus 1, or 0 until one of its ranks has been seen. */
    int *number_after = calloc((size_t)family->hosts.count, sizeof(int));
    int *hosts = malloc((size_t)comm->size * sizeof(int));
    comm->hosts = hosts;
    bool allocated = number_after && hosts;
    for (int rank = 0; allocated && rank < comm->size; rank++) {
        int global = lc_global_rank(comm, rank);
        int *number = &number_after[family->hosts.host_of[global]];
        if (!*number)
            *number = ++comm->host_count;
        hosts[rank] = *number - 1;
        comm->host_size += lc_is_on_this_host(family, global);
        comm->host_rank += lc_is_on_this_host(family, global) && rank < comm->rank;
    }
    free(number_after);
    return allocated;
}
