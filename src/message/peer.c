#include "message/peer.h"

#include "message/match.h"

#include <stdlib.h>

static void open_rings(lc_family_t *family, lc_peer_t *peer)
{
    int member = lc_member_index(family, peer->rank);
    if (member >= 0)
        lc_ring_pair_init(&peer->ring, &family->shared.segment, member);
}

lc_peer_t *lc_peer_create(lc_family_t *family, int global_rank)
{
    lc_peer_t *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->rank = global_rank;
    lc_list_init(&peer->posted);
    lc_list_init(&peer->unexpected);
    lc_list_init(&peer->unsent);
    lc_list_init(&peer->rendezvous.offered);
    lc_list_init(&peer->busy_link);
    lc_list_append(&family->messages->all_peers, &peer->link);
    open_rings(family, peer);
    return family->messages->peers[global_rank] = peer;
}

void lc_peer_destroy(lc_family_t *family, lc_peer_t *peer)
{
    lc_reassembly_fail(family, peer, &peer->reassembly, COMM_ERR_STATE);
    LC_LIST_EACH (node, &peer->unexpected)
        lc_unexpected_free(family, peer, LC_CONTAINER(node, lc_unexpected_t, link));
    lc_list_remove(&peer->link);
    for (int i = 0; i < LC_INVITATIONS; i++)
        free(peer->rendezvous.invitations[i].saved);
    free(peer->checksums);
    free(peer);
}

void lc_peers_open_rings(lc_family_t *family)
{
    LC_LIST_EACH (node, &family->messages->all_peers)
        open_rings(family, LC_CONTAINER(node, lc_peer_t, link));
}
