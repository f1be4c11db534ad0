/* Any bytes as a trace: it is refused with its name, or its actions are fit to run. */
#include "trace.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_actions(const trace_t *trace, fault_t *fault)
{
    action_reader_t reader;
    action_t action;
    int ranks = trace->facts.ranks;
    require(actions_open(&reader, trace->paths[0], ranks, fault));
    while (actions_next(&reader, -1, &action)) {
        require(action.rank >= 0 && action.rank < ranks && action.root >= 0 && action.root < ranks);
        require(action.tag >= 0 && action.amount >= 0 && action.bytes[SENDING] <= LARGEST_MESSAGE);
        require(action.kind->deed != DO_COLLECTIVE || action.block <= LARGEST_MESSAGE);
        for (int side = RECEIVING; side <= SENDING; side++) {
            require(action.peers[side] >= COMM_NO_RANK && action.peers[side] < ranks);
            for (int rank = 0; action.blocks[side] && rank < ranks; rank++)
                require(action.blocks[side][rank] <= LARGEST_MESSAGE);
        }
    }
    actions_close(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int file = memfd_create("trace", 0);
    require(file >= 0 && write(file, data, size) == (ssize_t)size);
    char path[64], *paths[] = {path};
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    /* Always as a merged file: as a list, the bytes would name other files to open. */
    trace_t trace = {.paths = paths, .path_count = 1};
    fault_t fault = {""};
    require(trace_check(&trace, &fault) || strncmp(fault.text, path, strlen(path)) == 0);
    check_actions(&trace, &fault);
    free(trace.channels.slots);
    close(file);
    return 0;
}
