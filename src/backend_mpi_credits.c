/* Flow control for the MPI backend. MPI buffers short sends without bound, so a sender that runs ahead could use up the
 * memory. A receiver therefore sends back an empty message, called a credit, for every MESSAGES_PER_CREDIT messages
 * that it gets. A sender with over MOST_AHEAD uncredited messages switches to MPI_Issend, which no correct MPI program
 * can deadlock on. */
#include "backend_mpi.h"

enum { MESSAGES_PER_CREDIT = 512, MOST_AHEAD = 2048 };

void lc_mpi_collect_credits(lc_mpi_channel_t *channel, int peer)
{
    lc_mpi_credits_t *credits = &channel->credits[peer];
    for (; credits->uncredited >= MESSAGES_PER_CREDIT; credits->uncredited -= MESSAGES_PER_CREDIT) {
        int found = 0;
        MPI_Iprobe(peer, LC_MPI_CREDIT_TAG, channel->comm, &found, MPI_STATUS_IGNORE);
        if (!found)
            return;
        MPI_Recv(NULL, 0, MPI_BYTE, peer, LC_MPI_CREDIT_TAG, channel->comm, MPI_STATUS_IGNORE);
    }
}

void lc_mpi_absorb_credits(lc_mpi_channel_t *channel)
{
    for (int peer = 0; peer < channel->size; peer++) {
        lc_mpi_collect_credits(channel, peer);
        for (unsigned due = channel->credits[peer].uncredited / MESSAGES_PER_CREDIT; due; due--) {
            MPI_Request request;
            if (MPI_Irecv(NULL, 0, MPI_BYTE, peer, LC_MPI_CREDIT_TAG, channel->comm, &request) == MPI_SUCCESS)
                MPI_Request_free(&request);
        }
    }
}

/* Probing for a credit costs time. So a sender probes only once in each batch of MESSAGES_PER_CREDIT sends: half a
 * batch after a credit was due, by when it has usually come. A sender that is over MOST_AHEAD messages ahead probes at
 * every send. */
bool lc_mpi_count_send(lc_mpi_channel_t *channel, int peer)
{
    lc_mpi_credits_t *credits = &channel->credits[peer];
    if (++credits->uncredited > MOST_AHEAD || credits->uncredited % MESSAGES_PER_CREDIT == MESSAGES_PER_CREDIT / 2)
        lc_mpi_collect_credits(channel, peer);
    return credits->uncredited > MOST_AHEAD;
}

void lc_mpi_count_receive(lc_mpi_channel_t *channel, int peer)
{
    MPI_Request request;
    if (++channel->credits[peer].received % MESSAGES_PER_CREDIT == 0 &&
        MPI_Isend(NULL, 0, MPI_BYTE, peer, LC_MPI_CREDIT_TAG, channel->comm, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
}
