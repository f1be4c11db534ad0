/* Flow control. MPI buffers short sends without bound. So a receiver sends an empty message, a credit, for every so
 * many that it gets, and a sender that is far ahead of its credits sends synchronously, which any correct program
 * allows. */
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

/* Probing for a credit costs time. So the sender looks only when it is half a batch of messages past the point at which
 * the credit was due, and by then the credit has usually come. */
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
