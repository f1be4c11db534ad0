#include "stamps.h"

COMM_BODY uint32_t stamp_of(uint32_t rank, uint32_t round)
{
    return round * 4096 + rank;
}

COMM_BODY void stamp(const stamp_args_t *args, comm_thread_t self)
{
    if (self.phase == 0 && self.thread == 0) {
        for (uint64_t began = comm_nanoseconds(); comm_nanoseconds() - began < args->delay_nanoseconds;)
            comm_pause();
    } else if (self.phase == 1) {
        uint32_t round = args->state->round;
        for (uint32_t i = self.thread; i < args->face_words; i += self.threads) {
            for (int face = 0; face < STAMP_FACES && round > 0; face++)
                if (args->ghosts[face][i] != stamp_of(args->owners[face], round) + i % args->site_words * 77)
                    comm_fetch_add(&args->state->wrong, 1);
            args->field[i] = args->field[args->face_words + i] =
                stamp_of(args->rank, round + 1) + i % args->site_words * 77;
        }
    } else if (self.phase == 2 && self.thread == 0) {
        args->state->round++;
    }
}

COMM_KERNEL(stamp_kernel, stamp, stamp_args_t, 0, 3)
