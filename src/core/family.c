#include "core/family.h"

#include "base/hash.h"
#include "message/match.h"
#include "path/paths.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

comm_t *lc_family_create(const comm_backend_t *backend, comm_channel_t *channel, const comm_backend_limits_t *limits)
{
    lc_family_t *family = calloc(1, sizeof *family);
    comm_t *root = calloc(1, sizeof *root);
    lc_peer_t **peers = calloc((size_t)limits->size, sizeof(lc_peer_t *));
    lc_place_t *places = calloc((size_t)limits->size, sizeof *places);
    if (!family || !root || !peers || !places) {
        free(family);
        free(root);
        free(peers);
        free(places);
        return NULL;
    }
    *root = (comm_t){.family = family, .rank = limits->rank, .size = limits->size, .channel = channel};
    *family = (lc_family_t){.peers = peers,
                            .places = places,
                            .caches = lc_caches(),
                            .slowdown = 1,
                            .segment.file = -1,
                            .backend = &family->slots,
                            .given_backend = backend,
                            .limits = *limits,
                            .root = root,
                            .next_context = 1};
    memcpy(&family->slots, backend, backend->size < sizeof *backend ? backend->size : sizeof *backend);
    family->backend_matches =
        limits->tags >= LC_FEWEST_TAGS && limits->largest_message == SIZE_MAX && family->slots.cancel;
    lc_list_t *lists[] = {&family->busy_peers, &family->tagged,  &family->connections,
                          &family->compounds,  &family->tasks,   &family->started,
                          &family->lanes,      &family->handles, &family->allocations};
    for (size_t i = 0; i < sizeof lists / sizeof(lc_list_t *); i++)
        lc_list_init(lists[i]);
    for (int rank = 0; rank < limits->size; rank++)
        places[rank] = (lc_place_t){.member = -1, .thread = rank};
    return root;
}

lc_peer_t *lc_peer_create(lc_family_t *family, int global_rank)
{
    lc_peer_t *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->rank = global_rank;
    lc_list_init(&peer->posted);
    lc_list_init(&peer->arrived);
    lc_list_init(&peer->unsent);
    lc_list_init(&peer->busy_link);
    if (family->places[global_rank].member >= 0)
        lc_ring_pair_init(&peer->ring, &family->segment, family->places[global_rank].member);
    return family->peers[global_rank] = peer;
}

static void destroy_peer(lc_family_t *family, lc_peer_t *peer)
{
    lc_connection_destroy(family, peer);
    lc_reassembly_fail(family, peer, &peer->reassembly, COMM_ERR_STATE);
    LC_LIST_EACH (node, &peer->arrived)
        lc_unexpected_free(family, peer, LC_CONTAINER(node, lc_unexpected_t, link));
    free(peer->checksums);
    free(peer);
}

void lc_family_destroy(lc_family_t *family)
{
    for (int rank = 0; rank < family->root->size; rank++)
        if (family->peers[rank])
            destroy_peer(family, family->peers[rank]);
    if (family->root->channel)
        family->backend->close(family->root->channel);
    lc_pool_destroy(&family->pool);
    free(family->host_names);
    free(family->places);
    free(family->peers);
    free(family->root->hosts);
    free(family->root);
    free(family);
}

void lc_shuffle_pause(lc_family_t *family)
{
    enum { ONE_IN = 4, LONGEST_NANOSECONDS = 200000 };
    family->shuffle_state =
        lc_hash_value(family->shuffle_state + (uint64_t)family->root->rank, family->settings.shuffle);
    if (family->shuffle_state % ONE_IN == 0)
        nanosleep(&(struct timespec){.tv_nsec = (long)(family->shuffle_state / ONE_IN % LONGEST_NANOSECONDS)}, NULL);
}
