#include "traffic.h"

#include <ctype.h>
#include <stdio.h>

enum { BARRIER_TAG = 32000 };

comm_request_t *declared_send(comm_t *comm, comm_buffer_t buffer, int peer, int tag)
{
    comm_request_t *request;
    OK(comm_declare_send(comm, buffer, peer, tag, &request));
    return request;
}

comm_request_t *declared_recv(comm_t *comm, comm_buffer_t buffer, int peer, int tag)
{
    comm_request_t *request;
    OK(comm_declare_recv(comm, buffer, peer, tag, &request));
    return request;
}

comm_request_t *started_send(comm_t *comm, comm_buffer_t buffer, int peer, int tag)
{
    comm_request_t *request = declared_send(comm, buffer, peer, tag);
    OK(comm_start(request));
    return request;
}

comm_request_t *started_recv(comm_t *comm, comm_buffer_t buffer, int peer, int tag)
{
    comm_request_t *request = declared_recv(comm, buffer, peer, tag);
    OK(comm_start(request));
    return request;
}

void finish_request(comm_t *comm, comm_request_t *request)
{
    if (!request)
        return;
    OK(comm_wait(request));
    OK(comm_request_free(request));
}

int next_rank(const comm_t *comm)
{
    return (comm_rank(comm) + 1) % comm_size(comm);
}

int previous_rank(const comm_t *comm)
{
    return (comm_rank(comm) + comm_size(comm) - 1) % comm_size(comm);
}

int pass_round(comm_t *comm, int value, int tag)
{
    int received = -1;
    comm_request_t *send = started_send(comm, VALUE(value), next_rank(comm), tag);
    finish_request(comm, started_recv(comm, VALUE(received), previous_rank(comm), tag));
    finish_request(comm, send);
    return received;
}

void await_all_ranks(comm_t *comm)
{
    comm_buffer_t nothing = comm_contiguous(NULL, 0);
    if (comm_rank(comm) != 0) {
        finish_request(comm, started_send(comm, nothing, 0, BARRIER_TAG));
        finish_request(comm, started_recv(comm, nothing, 0, BARRIER_TAG));
        return;
    }
    for (int rank = 1; rank < comm_size(comm); rank++)
        finish_request(comm, started_recv(comm, nothing, rank, BARRIER_TAG));
    for (int rank = 1; rank < comm_size(comm); rank++)
        finish_request(comm, started_send(comm, nothing, rank, BARRIER_TAG));
}

unsigned char *seeded_bytes(const comm_t *comm, size_t bytes, uint64_t seed)
{
    size_t words = bytes / sizeof(uint64_t) + 1;
    uint64_t *data = conformance_allocate(comm, words * sizeof *data);
    uint64_t state = next_random(&seed);
    for (size_t i = 0; i < words; i++)
        data[i] = next_random(&state);
    return (unsigned char *)data;
}

bool is_untouched(const unsigned char *data, size_t bytes)
{
    return bytes == 0 || (data[0] == UNTOUCHED && memcmp(data, data + 1, bytes - 1) == 0);
}

bool error_names(long long number)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%lld", number);
    const char *text = comm_error();
    for (const char *at = strstr(text, digits); at; at = strstr(at + 1, digits))
        if ((at == text || !isdigit((unsigned char)at[-1])) && !isdigit((unsigned char)at[length]))
            return true;
    return false;
}

void shuffled_order(int *order, int count, uint64_t *state)
{
    for (int i = 0; i < count; i++) {
        int place = random_below(state, i + 1);
        order[i] = i;
        order[i] = order[place];
        order[place] = i;
    }
}
