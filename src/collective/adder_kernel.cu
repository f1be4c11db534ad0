/* Each thread keeps a few neighbouring limbs in registers, placed by the largest term that it has seen. The rare term
 * far below that goes to memory at once. Integer adds commute, so the order of threads can't change a bit. */
#include "collective/adder_kernel.h"
#include "collective/exact_term.h"

#include <string.h>

enum { HELD = 6, PLACES = HELD - LC_EXACT_TERM_LIMBS + 1, IN_FLIGHT = 4, WARP = 32 };

typedef struct {
    int64_t limbs[HELD];
    int first, flags;
} held_t;

#ifdef __CUDACC__
#define ATOMIC_ADD(at, value) atomicAdd(at, value)
#define ATOMIC_OR(at, value) atomicOr(at, value)
#define PRODUCT(a, b) __dmul_rn(a, b)
#else
#define ATOMIC_ADD(at, value) __atomic_fetch_add(at, value, __ATOMIC_RELAXED)
#define ATOMIC_OR(at, value) __atomic_fetch_or(at, value, __ATOMIC_RELAXED)
#define PRODUCT(a, b) ((a) * (b))
#endif

COMM_BODY double real_at(const lc_exact_source_t *source, const void *array, ptrdiff_t index)
{
    return source->is_float ? (double)((const float *)array)[index] : ((const double *)array)[index];
}

COMM_BODY uint64_t bits_of_term(const lc_exact_source_t *source, size_t index)
{
    bool is_imaginary = source->form == LC_EXACT_DOT_IMAG;
    double term = real_at(source, source->x, (ptrdiff_t)index * source->stride);
    if (is_imaginary || source->form == LC_EXACT_DOT)
        term = PRODUCT(term, real_at(source, source->y, (ptrdiff_t)(index ^ (size_t)is_imaginary)));
    uint64_t bits;
    memcpy(&bits, &term, sizeof bits);
    return is_imaginary ? bits ^ (uint64_t)index << 63 : bits;
}

COMM_BODY void add_to_limb(lc_adder_total_t *total, int limb, int64_t value)
{
    if (value != 0)
        ATOMIC_ADD(&total->limbs[limb], (unsigned long long)value);
}

COMM_BODY void spill(held_t *held, lc_adder_total_t *total)
{
    COMM_UNROLL for (int i = 0; i < HELD; i++)
    {
        add_to_limb(total, held->first + i, held->limbs[i]);
        held->limbs[i] = 0;
    }
}

COMM_BODY void add_term(held_t *held, lc_adder_total_t *total, lc_exact_term_t term)
{
    held->flags |= term.flags;
    if (term.value == 0)
        return;
    lc_exact_digits_t split = lc_exact_digits(term);
    if (split.first >= held->first + PLACES) {
        spill(held, total);
        held->first = split.first - (PLACES - 2); /* one place is left above, for somewhat larger terms */
    }
    /* Registers can't be indexed, so every place is tried. */
    COMM_UNROLL for (int place = 0; place < PLACES; place++)
    {
        if (split.first == held->first + place) {
            held->limbs[place] += split.digits[0];
            held->limbs[place + 1] += split.digits[1];
            held->limbs[place + 2] += split.digits[2];
        }
    }
    if (split.first < held->first) {
        add_to_limb(total, split.first, split.digits[0]);
        add_to_limb(total, split.first + 1, split.digits[1]);
        add_to_limb(total, split.first + 2, split.digits[2]);
    }
}

COMM_BODY void add_share(const lc_adder_args_t *args, comm_thread_t self, lc_adder_total_t *total)
{
    held_t held = {{0, 0, 0, 0, 0, 0}, 0, 0};
    size_t step = (size_t)self.blocks * self.threads;
    for (size_t at = args->first + (size_t)self.block * self.threads + self.thread; at < args->end;
         at += IN_FLIGHT * step) {
        uint64_t bits[IN_FLIGHT];
        COMM_UNROLL for (size_t i = 0; i < IN_FLIGHT; i++)
        {
            bits[i] = bits_of_term(&args->source, at + i * step < args->end ? at + i * step : at);
        }
        COMM_UNROLL for (size_t i = 0; i < IN_FLIGHT; i++)
        {
            if (at + i * step < args->end)
                add_term(&held, total, lc_exact_of_double_bits(bits[i]));
        }
    }
    spill(&held, total);
    if (held.flags)
        ATOMIC_OR(&total->flags, (unsigned long long)held.flags);
}

/* Thread i looks after limb i, and the one after the last limb after the flags. */
COMM_BODY void pass_on(const lc_adder_total_t *lanes, unsigned thread, lc_adder_total_t *total)
{
    unsigned long long merged = 0;
    for (int lane = 0; lane < WARP && thread <= COMM_EXACT_LIMBS; lane++)
        merged = thread < COMM_EXACT_LIMBS ? merged + lanes[lane].limbs[thread] : merged | lanes[lane].flags;
    if (merged && thread < COMM_EXACT_LIMBS)
        ATOMIC_ADD(&total->limbs[thread], merged);
    else if (merged)
        ATOMIC_OR(&total->flags, merged);
}

/* A block gathers its terms in shared memory, where each lane of a warp has an accumulator to itself. */
COMM_BODY void add_terms(const lc_adder_args_t *args, comm_thread_t self)
{
    lc_adder_total_t *lanes = (lc_adder_total_t *)self.shared;
    if (self.phase == 0)
        for (unsigned word = self.thread; word < WARP * (COMM_EXACT_LIMBS + 1); word += self.threads)
            ((unsigned long long *)self.shared)[word] = 0;
    else if (self.phase == 1)
        add_share(args, self, &lanes[self.thread % WARP]);
    else
        pass_on(lanes, self.thread, &args->totals[self.block % LC_ADDER_COPIES]);
}

COMM_KERNEL(lc_adder_kernel, add_terms, lc_adder_args_t, WARP * sizeof(lc_adder_total_t), 3)
