#include "channels.h"

#include <stdlib.h>

uint64_t mix_in(uint64_t hash, uint64_t value)
{
    hash = (hash + value + 1) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93U;
    return hash ^ hash >> 32;
}

uint64_t channel_hash(int source, int target, int tag)
{
    return mix_in(mix_in(0, (uint64_t)source << 32 | (uint32_t)target), (uint32_t)tag);
}

static trace_channel_t *find(const channels_t *channels, int source, int target, int tag)
{
    for (uint64_t at = channel_hash(source, target, tag);; at++) {
        trace_channel_t *slot = &channels->slots[at & (channels->capacity - 1)];
        if (!slot->used || (slot->source == source && slot->target == target && slot->tag == tag))
            return slot;
    }
}

static bool grow(channels_t *channels)
{
    channels_t larger = {NULL, channels->count, channels->capacity ? 2 * channels->capacity : 64};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < channels->capacity; i++) {
        const trace_channel_t *old = &channels->slots[i];
        if (old->used)
            *find(&larger, old->source, old->target, old->tag) = *old;
    }
    free(channels->slots);
    *channels = larger;
    return true;
}

trace_channel_t *channel_of(channels_t *channels, int source, int target, int tag)
{
    if (2 * channels->count >= channels->capacity && !grow(channels))
        return NULL;
    trace_channel_t *slot = find(channels, source, target, tag);
    if (!slot->used) {
        *slot = (trace_channel_t){source, target, tag, .used = true};
        channels->count++;
    }
    return slot;
}
