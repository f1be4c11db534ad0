/* Short forms of the message calls, which fail the case on any error, and data to send. */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include "conformance.h"

#include <stdlib.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(array)[0]))
#define VALUE(variable) comm_contiguous(&(variable), sizeof(variable))

enum { KIB = 1 << 10, MIB = 1 << 20, UNTOUCHED = 0xa5 };

comm_request_t *declared_send(comm_t *comm, comm_buffer_t buffer, int peer, int tag);
comm_request_t *declared_recv(comm_t *comm, comm_buffer_t buffer, int peer, int tag);
comm_request_t *started_send(comm_t *comm, comm_buffer_t buffer, int peer, int tag);
comm_request_t *started_recv(comm_t *comm, comm_buffer_t buffer, int peer, int tag);

/* Waits for a request and frees it. NULL does nothing. */
void finish_request(comm_t *comm, comm_request_t *request);

/* The ranks on either side in a ring. */
int next_rank(const comm_t *comm);
int previous_rank(const comm_t *comm);

/* Sends `value` to the next rank, and returns that of the previous one. */
int pass_round(comm_t *comm, int value, int tag);

/* A barrier of plain messages with tag 32000, so that a fault in the collectives fails only their own cases. */
void await_all_ranks(comm_t *comm);

/* For free(). Equal seeds give equal bytes. */
unsigned char *seeded_bytes(const comm_t *comm, size_t bytes, uint64_t seed);

bool is_untouched(const unsigned char *data, size_t bytes);

/* Whether comm_error() holds this number, and not just as part of a longer one. */
bool error_names(long long number);

/* 0 to count - 1 in a seeded order. */
void shuffled_order(int *order, int count, uint64_t *state);

#endif
