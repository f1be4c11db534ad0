/* A channel counts the messages from one rank to another under one tag. */
#ifndef LATCOMM_CHANNELS_H
#define LATCOMM_CHANNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int source, target, tag;
    bool used;
    uint64_t counts[2]; /* receives, then sends */
    uint64_t lines[2];  /* the line numbers of the last receive and the last send */
    uint64_t tags[2];   /* sums of the tags' hashes, which show a mismatch where several tags share a channel */
} channel_t;

/* A hash table. Start with all members 0, and free `slots` at the end. */
typedef struct {
    channel_t *slots;
    size_t count, capacity;
} channels_t;

/* Adds it if it is new; NULL if there is no memory for that. */
channel_t *channel_of(channels_t *channels, int source, int target, int tag);

uint64_t mix_in(uint64_t hash, uint64_t value);
uint64_t channel_hash(int source, int target, int tag);

#endif
