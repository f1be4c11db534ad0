/* Counting the messages of a trace. Here a channel means all messages from one rank to another under one tag. It is
 * unrelated to a backend's channel. */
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
    /* The sums of the hashes of the receives' tags, and of the sends' tags. trace_channel lets several tags share a
     * channel, and if their messages don't match, these sums differ. */
    uint64_t tags[2];
} trace_channel_t;

/* A hash table. Start with all members 0, and free `slots` at the end. */
typedef struct {
    trace_channel_t *slots;
    size_t count, capacity;
} channels_t;

/* Returns the channel from `source` to `target` under `tag`, and adds it to the table if it is new. Returns NULL if
 * there is no memory for that. */
trace_channel_t *channel_of(channels_t *channels, int source, int target, int tag);

uint64_t mix_in(uint64_t hash, uint64_t value);
uint64_t channel_hash(int source, int target, int tag);

#endif
