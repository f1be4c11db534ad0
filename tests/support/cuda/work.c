/* Kernels, copies and host functions: queueing them, and carrying them out. */
#include "private.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 1024, MOST_ARGUMENT_BYTES = 4096, MOST_SHARED_BYTES = 48 << 10, MOST_KERNELS = 256 };

#define ALL_GPUS (~0U)

typedef struct {
    const work_t *work;
    comm_thread_t self;
    pthread_t id;
} lane_t;

static void *run_thread(void *arg)
{
    const lane_t *lane = arg;
    lane->work->kernel->run(lane->work->data, lane->self);
    return NULL;
}

static void run_block_as_threads(const work_t *work, comm_thread_t self)
{
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, self.threads);
    self.barrier = &barrier;
    lane_t *lanes = standin_allocate(self.threads * sizeof *lanes);
    for (self.thread = 0; self.thread < self.threads; self.thread++) {
        lanes[self.thread] = (lane_t){.work = work, .self = self};
        if (pthread_create(&lanes[self.thread].id, NULL, run_thread, &lanes[self.thread]) != 0)
            standin_die("no thread for a kernel");
    }
    for (unsigned thread = 0; thread < self.threads; thread++)
        pthread_join(lanes[thread].id, NULL);
    free(lanes);
    pthread_barrier_destroy(&barrier);
}

/* Blocks start anywhere, and both they and their threads may run backwards. */
static void run_kernel(const work_t *work, uint64_t *random)
{
    const comm_host_kernel_t *kernel = work->kernel;
    comm_thread_t self = {.blocks = work->blocks, .threads = work->threads};
    self.shared = standin_allocate(kernel->block_bytes + 1);
    uint64_t first = standin_random(random);
    bool backwards = standin_random(random) % 2;
    for (unsigned b = 0; b < self.blocks; b++) {
        self.block = (unsigned)((first + (backwards ? self.blocks - b : b)) % self.blocks);
        memset(self.shared, 0xd7, kernel->block_bytes);
        if (kernel->phase_count == 0)
            run_block_as_threads(work, self);
        for (self.phase = 0; self.phase < kernel->phase_count; self.phase++) {
            for (unsigned t = 0; t < self.threads; t++) {
                self.thread = backwards ? self.threads - 1 - t : t;
                kernel->run(work->data, self);
            }
        }
    }
    free(self.shared);
}

void standin_execute(const work_t *work, uint64_t *random)
{
    standin_permit(work->reach);
    if (work->kind == KERNEL)
        run_kernel(work, random);
    else if (work->kind == HOST_FUNCTION)
        work->function(work->data_bytes ? (void *)work->data : work->arg);
    else if (work->kind == FILL)
        memset(work->to, work->value, work->width);
    for (size_t row = 0; work->kind == COPY && row < work->height; row++)
        memcpy(work->to + row * work->to_pitch, (work->from ? work->from : work->data) + row * work->from_pitch,
               work->width);
}

static cudaError_t load(const void *kernel)
{
    static const void *loaded[MOST_GPUS][MOST_KERNELS];
    const void **slot = loaded[standin_gpu()];
    while (*slot && *slot != kernel)
        if (++slot == loaded[standin_gpu()] + MOST_KERNELS)
            standin_die("too many kernels");
    if (!*slot) {
        *slot = kernel;
        standin_drain_gpu(standin_gpu());
    }
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel)
{
    attributes->maxThreadsPerBlock = MOST_THREADS;
    standin_counted.kernel_loads++;
    CALL(PLAIN, load(kernel));
}

static cudaError_t launch(const comm_host_kernel_t *kernel, dim3 grid, dim3 block, const void *args,
                          cudaStream_t stream)
{
    if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > MOST_THREADS ||
        grid.y * grid.z * block.y * block.z != 1)
        return cudaErrorInvalidConfiguration;
    if (kernel->args_bytes > MOST_ARGUMENT_BYTES || kernel->block_bytes > MOST_SHARED_BYTES)
        return cudaErrorInvalidValue;
    if (stream->gpu != standin_gpu())
        return cudaErrorInvalidResourceHandle;
    TRY(load(kernel));
    standin_counted.launches++;
    standin_counted.urgent_launches += stream->priority == HIGHEST_PRIORITY;
    standin_counted.urgent_blocks += stream->priority == HIGHEST_PRIORITY ? grid.x : 0;
    work_t work = {KERNEL,
                   .reach = standin_reach(stream->gpu),
                   .kernel = kernel,
                   .blocks = grid.x,
                   .threads = block.x,
                   .data_bytes = kernel->args_bytes};
    return standin_submit(stream, standin_work(&work, args));
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **args, size_t shared_bytes,
                             cudaStream_t stream)
{
    CALL(PLAIN, shared_bytes ? cudaErrorInvalidValue : launch(kernel, grid, block, args[0], standin_stream(stream)));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *arg)
{
    CALL(PLAIN, standin_submit(standin_stream(stream),
                               standin_work(&(work_t){HOST_FUNCTION, .function = function, .arg = arg}, NULL)));
}

static bool contradicts(enum cudaMemoryType type, bool said_device)
{
    return type == (said_device ? cudaMemoryTypeUnregistered : cudaMemoryTypeDevice);
}

static cudaError_t copy(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                        enum cudaMemcpyKind kind, cudaStream_t stream, bool is_async)
{
    if (width == 0 || height == 0)
        return cudaSuccess;
    if (width > to_pitch || width > from_pitch)
        return cudaErrorInvalidPitchValue;
    enum cudaMemoryType to_type, from_type;
    size_t from_span = (height - 1) * from_pitch + width;
    TRY(standin_classify(to, (height - 1) * to_pitch + width, &to_type));
    TRY(standin_classify(from, from_span, &from_type));
    if (kind != cudaMemcpyDefault && (contradicts(to_type, kind & 1) || contradicts(from_type, kind & 2)))
        return cudaErrorInvalidValue;
    bool staged = from_type == cudaMemoryTypeUnregistered && !stream->capture;
    work_t work = {COPY,
                   .reach = ALL_GPUS,
                   .to = to,
                   .from = staged ? NULL : from,
                   .to_pitch = to_pitch,
                   .from_pitch = from_pitch,
                   .width = width,
                   .height = height,
                   .data_bytes = staged ? from_span : 0};
    standin_counted.copies++;
    if (from_type == cudaMemoryTypeDevice && to_type != cudaMemoryTypeDevice)
        standin_counted.launches_at_download = standin_counted.launches;
    standin_counted.pageable_copies += to_type == cudaMemoryTypeUnregistered || from_type == cudaMemoryTypeUnregistered;
    TRY(standin_submit(stream, standin_work(&work, from)));
    bool returns_early = is_async ? to_type != cudaMemoryTypeUnregistered
                                  : to_type == cudaMemoryTypeDevice && (staged || from_type == cudaMemoryTypeDevice);
    if (!returns_early && !stream->capture) {
        standin_counted.waits++;
        standin_await(stream, stream->submitted);
    }
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind)
{
    CALL(WAITS, copy(to, bytes, from, bytes, bytes, 1, kind, standin_stream(NULL), false));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream)
{
    CALL(PLAIN, copy(to, bytes, from, bytes, bytes, 1, kind, standin_stream(stream), true));
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                              size_t height, enum cudaMemcpyKind kind, cudaStream_t stream)
{
    CALL(PLAIN, copy(to, to_pitch, from, from_pitch, width, height, kind, standin_stream(stream), true));
}

static cudaError_t fill(void *to, int value, size_t bytes, cudaStream_t stream)
{
    enum cudaMemoryType type;
    if (bytes == 0)
        return cudaSuccess;
    TRY(standin_classify(to, bytes, &type));
    if (type == cudaMemoryTypeUnregistered)
        return cudaErrorInvalidValue;
    work_t work = {FILL, .reach = ALL_GPUS, .to = to, .width = bytes, .value = value};
    return standin_submit(stream, standin_work(&work, NULL));
}

cudaError_t cudaMemset(void *to, int value, size_t bytes)
{
    CALL(UNSAFE_IN_CAPTURE, fill(to, value, bytes, standin_stream(NULL)));
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream)
{
    CALL(PLAIN, fill(to, value, bytes, standin_stream(stream)));
}
