#include "core/family.h"

#include "base/hash.h"
#include "message/match.h"
#include "path/paths.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

comm_t *lc_engine_create(const comm_backend_t *backend, comm_channel_t *channel, const comm_backend_limits_t *limits)
{
    lc_engine_t *engine = calloc(1, sizeof *engine);
    comm_t *root = calloc(1, sizeof *root);
    lc_peer_t **peers = calloc((size_t)limits->size, sizeof(lc_peer_t *));
    lc_place_t *places = calloc((size_t)limits->size, sizeof *places);
    if (!engine || !root || !peers || !places) {
        free(engine);
        free(root);
        free(peers);
        free(places);
        return NULL;
    }
    *root = (comm_t){.engine = engine, .rank = limits->rank, .size = limits->size, .channel = channel};
    *engine = (lc_engine_t){.peers = peers,
                            .places = places,
                            .caches = lc_caches(),
                            .slowdown = 1,
                            .segment.file = -1,
                            .backend = &engine->slots,
                            .given_backend = backend,
                            .limits = *limits,
                            .root = root,
                            .next_context = 1};
    memcpy(&engine->slots, backend, backend->size < sizeof *backend ? backend->size : sizeof *backend);
    engine->backend_matches =
        limits->tags >= LC_FEWEST_TAGS && limits->largest_message == SIZE_MAX && engine->slots.cancel;
    lc_list_t *lists[] = {&engine->busy_peers, &engine->tagged, &engine->streams, &engine->compounds,  &engine->tasks,
                          &engine->started,    &engine->lanes,  &engine->handles, &engine->allocations};
    for (size_t i = 0; i < sizeof lists / sizeof(lc_list_t *); i++)
        lc_list_init(lists[i]);
    for (int rank = 0; rank < limits->size; rank++)
        places[rank] = (lc_place_t){.member = -1, .thread = rank};
    return root;
}

lc_peer_t *lc_peer_create(lc_engine_t *engine, int global_rank)
{
    lc_peer_t *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->rank = global_rank;
    lc_list_init(&peer->posted);
    lc_list_init(&peer->arrived);
    lc_list_init(&peer->unsent);
    lc_list_init(&peer->busy_link);
    if (engine->places[global_rank].member >= 0)
        lc_link_init(&peer->ring, &engine->segment, engine->places[global_rank].member);
    return engine->peers[global_rank] = peer;
}

static void destroy_peer(lc_engine_t *engine, lc_peer_t *peer)
{
    lc_stream_destroy(engine, peer);
    lc_inflow_fail(engine, peer, &peer->inflow, COMM_ERR_STATE);
    LC_LIST_EACH (node, &peer->arrived)
        lc_arrival_free(engine, peer, LC_CONTAINER(node, lc_arrival_t, link));
    free(peer->seals);
    free(peer);
}

void lc_engine_destroy(lc_engine_t *engine)
{
    for (int rank = 0; rank < engine->root->size; rank++)
        if (engine->peers[rank])
            destroy_peer(engine, engine->peers[rank]);
    if (engine->root->channel)
        engine->backend->close(engine->root->channel);
    lc_pool_destroy(&engine->pool);
    free(engine->host_names);
    free(engine->places);
    free(engine->peers);
    free(engine->root->hosts);
    free(engine->root);
    free(engine);
}

void lc_shuffle_pause(lc_engine_t *engine)
{
    enum { ONE_IN = 4, LONGEST_NANOSECONDS = 200000 };
    engine->shuffle_state =
        lc_hash_value(engine->shuffle_state + (uint64_t)engine->root->rank, engine->settings.shuffle);
    if (engine->shuffle_state % ONE_IN == 0)
        nanosleep(&(struct timespec){.tv_nsec = (long)(engine->shuffle_state / ONE_IN % LONGEST_NANOSECONDS)}, NULL);
}
