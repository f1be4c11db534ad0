/* Machines that differ from the usual one: old drivers and GPUs, PCIe, coherent memory, and MPIs that touch CUDA. */
#include "comm_backend.h"
#include "device_attach/choose.h"
#include "device_memory.h"
#include "stamps.h"
#include "standin.h"

#include <stdio.h>

static void keep_line(const char *line, void *text)
{
    snprintf(text, 512, "%s", line);
}

typedef struct {
    comm_options_t options;
    comm_main_t rank_main;
    standin_machine_t machine; /* of rank 0 */
    const char *failing;       /* there */
    char logged[512];
    int code;
} job_t;

static void *run_job(void *arg)
{
    job_t *job = arg;
    standin_restart_thread(NULL);
    standin_set_machine(job->machine);
    standin_fail(job->failing, 0, cudaErrorNoKernelImageForDevice);
    job->options.log = keep_line;
    job->options.log_arg = job->logged;
    job->options.verify = COMM_OFF;
    job->code = comm_run(NULL, NULL, &job->options, job->rank_main, job);
    return NULL;
}

/* On threads that are new to CUDA. */
static void run_fresh(const comm_t *comm, job_t *job)
{
    pthread_t thread;
    job->options.backend = job->options.backend ? job->options.backend : comm_backend_single();
    CHECK(pthread_create(&thread, NULL, run_job, job) == 0 && pthread_join(thread, NULL) == 0 && job->code == 0, "%s",
          job->logged);
}

static bool skips_on_one_gpu(const comm_t *comm)
{
    int count;
    CUDA(cudaGetDeviceCount(&count));
    if (count < 2 && comm_rank(comm) == 0)
        printf("skipped %s: it needs two GPUs\n", conformance_current);
    return count < 2;
}

static int open_and_make_a_context(const comm_backend_open_t *how, comm_channel_t **channel,
                                   comm_backend_limits_t *limits)
{
    cudaSetDevice(0);
    return comm_backend_single()->open(how, channel, limits);
}

static int expect_own_device(comm_t *comm, void *arg)
{
    int current;
    (void)arg;
    CUDA(cudaGetDevice(&current));
    CHECK(current == comm_rank(comm), "device %d", current);
    return 0;
}

CONFORMANCE(gpu_standin, a_context_that_the_backend_makes_is_not_the_users_choice, .ranks = 1)
{
    comm_backend_t backend = *comm_backend_single();
    backend.open = open_and_make_a_context;
    job_t job = {COMM_OPTIONS(.backend = &backend, .ranks = 2), .rank_main = expect_own_device};
    if (!skips_on_one_gpu(comm))
        run_fresh(comm, &job);
    CHECK(!*job.logged, "%s", job.logged);
}

static int do_nothing(comm_t *comm, void *arg)
{
    (void)arg;
    return comm_barrier(comm);
}

CONFORMANCE(gpu_standin, sharing_a_gpu_while_another_is_idle_is_warned_of, .ranks = 1)
{
    job_t job = {COMM_OPTIONS(.ranks = 2, .ranks_per_host = 1), .rank_main = do_nothing};
    if (skips_on_one_gpu(comm))
        return;
    run_fresh(comm, &job);
    CHECK(strstr(job.logged, "2 ranks share device 0 while device 1 is idle"), "%s", job.logged);
}

CONFORMANCE(gpu_standin, ranks_get_near_gpus_but_never_share_for_that, .ranks = 1)
{
    static const struct {
        int ranks, devices;
        uint64_t near[5];
        int expected[5];
    } cases[] = {{4, 4, {8, 4, 2, 1}, {3, 2, 1, 0}},       {4, 4, {3, 12, 3, 12}, {0, 2, 1, 3}},
                 {4, 4, {3, 3, 3, 3}, {0, 1, 2, 3}},       {5, 2, {0, 0, 0, 0, 0}, {0, 1, 0, 1, 0}},
                 {5, 2, {3, 3, 3, 3, 3}, {0, 1, 0, 1, 0}}, {3, 4, {0, 1, 1}, {1, 0, 2}}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        for (int rank = 0; rank < cases[i].ranks; rank++)
            CHECK(lc_choose_device(cases[i].near, cases[i].ranks, rank, cases[i].devices) == cases[i].expected[rank],
                  "case %d, rank %d", i, rank);
    cpu_set_t before, one;
    int core = sched_getcpu();
    char mask[320] = "", others[320] = "";
    for (int word = core / 32; word >= 0; word--) {
        unsigned bits = word == core / 32 ? 1U << core % 32 : 0;
        snprintf(mask + strlen(mask), 10, "%08x%c", bits, word ? ',' : '\n');
        snprintf(others + strlen(others), 10, "%08x%c", ~bits, word ? ',' : '\n');
    }
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    CHECK(sched_getaffinity(0, sizeof before, &before) == 0 && sched_setaffinity(0, sizeof one, &one) == 0, "binding");
    CHECK(lc_runs_on_any_of(mask) && !lc_runs_on_any_of(others), "core %d and %s", core, mask);
    sched_setaffinity(0, sizeof before, &before);
}

static int send_to_self(comm_t *comm, const void *pointer)
{
    char got = 0;
    comm_request_t *send = declared_send(comm, comm_contiguous(pointer, 1), 0, 0);
    int status = comm_start(send);
    if (status == COMM_OK)
        finish_request(comm, started_recv(comm, VALUE(got), 0, 0));
    finish_request(comm, send);
    CHECK(status != COMM_OK || got == 'x', "%c", got);
    return status;
}

static int meet_an_old_gpu(comm_t *comm, void *arg)
{
    (void)arg;
    OK(send_to_self(comm, "x"));
    CHECK(standin_counts().kernel_loads == 0, "a kernel was loaded for a host program");
    char *device = copied_to_device(comm, "x", 1);
    FAILS(send_to_self(comm, device), COMM_ERR_DEVICE, "cudaErrorNoKernelImageForDevice");
    CUDA(cudaFree(device));
    return 0;
}

CONFORMANCE(gpu_standin, a_host_program_runs_on_a_gpu_that_the_kernels_do_not_suit, .ranks = 1)
{
    run_fresh(comm,
              &(job_t){COMM_OPTIONS(.ranks = 1), .rank_main = meet_an_old_gpu, .failing = "cudaFuncGetAttributes"});
}

static int meet_an_old_driver(comm_t *comm, void *arg)
{
    standin_set_machine((standin_machine_t){0}); /* the application's own runtime works */
    char *device = copied_to_device(comm, "x", 1);
    standin_set_machine(((job_t *)arg)->machine);
    OK(send_to_self(comm, "x"));
    FAILS(send_to_self(comm, device), COMM_ERR_UNSUPPORTED, "the driver is for CUDA 11.4");
    FAILS(comm_broadcast(comm, device, 1, 0), COMM_ERR_UNSUPPORTED, "the driver is for CUDA 11.4");
    standin_set_machine((standin_machine_t){0});
    CUDA(cudaFree(device));
    return 0;
}

CONFORMANCE(gpu_standin, an_old_driver_is_logged_and_device_pointers_are_refused, .ranks = 1)
{
    job_t job = {COMM_OPTIONS(.ranks = 1), .rank_main = meet_an_old_driver, .machine.old_driver = true};
    run_fresh(comm, &job);
    CHECK(strstr(job.logged, "the driver is for CUDA 11.4, but latcomm was built with CUDA 13.0"), "%s", job.logged);
}

static int exchange_malloc_memory(comm_t *comm, void *arg)
{
    (void)arg;
    stamper_t stamper = stamper_open(comm, COMM_HALO(.device = true));
    uint32_t *on_device = stamper.args.field;
    stamper.args.field = conformance_allocate(comm, 2 * sizeof(uint32_t) * stamper.args.face_words);
    stamper_round(&stamper);
    stamper_check(&stamper, 1);
    free(stamper.args.field);
    stamper.args.field = on_device;
    stamper_close(&stamper);
    return 0;
}

CONFORMANCE(gpu_standin, malloc_memory_is_taken_where_the_gpu_can_address_it, .ranks = 1)
{
    run_fresh(comm,
              &(job_t){COMM_OPTIONS(.ranks = 1), .rank_main = exchange_malloc_memory, .machine.pageable_access = true});
}

static int choose_late(comm_t *comm, void *arg)
{
    int count;
    (void)arg;
    OK(comm_barrier(comm));
    CHECK(standin_counts().calls == 0, "CUDA was started");
    CUDA(cudaGetDeviceCount(&count));
    CUDA(cudaSetDevice(count - 1));
    double *value = copied_to_device(comm, &(double){1}, sizeof *value), *got;
    OK(comm_allreduce(comm, value, 1, COMM_DOUBLE, COMM_SUM));
    CHECK(*(got = copied_to_host(comm, value, sizeof *value)) == 2, "%g", *got);
    for (int told = 0; told < 2; told++) {
        stamper_t stamper = stamper_open(comm, COMM_HALO(.device = true));
        comm_route_t route = stamper_route(&stamper, 0);
        CHECK(told ? route.kind == COMM_ROUTE_DEVICE : !!strstr(route.reason, "comm_cuda_use_device"), "%s",
              route.reason);
        stamper_round(&stamper);
        stamper_check(&stamper, 1);
        stamper_close(&stamper);
        OK(comm_cuda_use_device(comm, count - 1));
    }
    free(got);
    CUDA(cudaFree(value));
    return 0;
}

CONFORMANCE(gpu_standin, a_gpu_can_be_taken_on_demand, .ranks = 1)
{
    run_fresh(comm, &(job_t){COMM_OPTIONS(.ranks = 2, .gpu_on_demand = COMM_ON, .shm = COMM_ON, .ranks_per_host = 2),
                             .rank_main = choose_late});
}

/* Only between processes can the stand-in lose writes. */
CONFORMANCE_ON_PART(gpu_standin, peers_without_native_atomics_are_probed, 2, false)
{
    if (skips_on_one_gpu(comm))
        return;
    bool threads = strcmp(comm_backend_name(comm), "single") == 0;
    comm_t *family = family_with(comm, 2, COMM_OPTIONS(.device_copy = COMM_ON, .cuda_ipc = COMM_ON));
    for (int loses = 0; loses <= !threads; loses++) {
        standin_set_machine((standin_machine_t){.pcie_peers = true, .loses_ipc_writes = loses && comm_rank(comm) == 1});
        long launches = standin_counts().launches;
        stamper_t stamper = stamper_open(family, COMM_HALO(.device = true));
        comm_route_t route = stamper_route(&stamper, 0);
        CHECK(standin_counts().launches == launches + 2, "one kernel writes, and one reads");
        CHECK(loses == (route.kind == COMM_ROUTE_STAGED) && loses == !!strstr(route.reason, "trial write"), "%s",
              route.reason);
        stamper_round(&stamper);
        stamper_check(&stamper, 1);
        stamper_close(&stamper);
    }
    standin_set_machine((standin_machine_t){0});
    OK(comm_finalize(family));
}

CONFORMANCE_ON_PART(gpu_standin, plans_fall_back_if_nccl_cannot_start, 1, false)
{
    comm_t *family = family_with(comm, 1, COMM_OPTIONS(.nccl = COMM_ON, .device_copy = COMM_OFF));
    standin_fail("ncclGetUniqueId", 0, cudaErrorUnknown);
    stamper_t stamper = stamper_open(family, COMM_HALO(.device = true));
    comm_route_t route = stamper_route(&stamper, 0);
    CHECK(route.kind == COMM_ROUTE_STAGED && strstr(route.reason, "can't load NCCL: unhandled system"), "%s",
          route.reason);
    stamper_round(&stamper);
    stamper_check(&stamper, 1);
    stamper_close(&stamper);
    OK(comm_finalize(family));
}

/* NCCL takes seconds to start and to connect on a real host, which a timeout that suits exchanges must not cut short.
 */
CONFORMANCE_ON_PART(gpu_standin, nccl_may_take_longer_to_start_than_the_timeout, 1, false)
{
    comm_t *family = family_with(comm, 1, COMM_OPTIONS(.nccl = COMM_ON, .device_copy = COMM_OFF, .timeout = 0.15));
    standin_set_machine((standin_machine_t){.nccl_start_milliseconds = 450});
    stamper_t stamper = stamper_open(family, COMM_HALO(.device = true));
    standin_set_machine((standin_machine_t){0});
    CHECK(stamper_route(&stamper, 0).kind == COMM_ROUTE_NCCL, "%s", stamper_route(&stamper, 0).reason);
    stamper_close(&stamper);
    OK(comm_finalize(family));
}

/* The two plans differ in size, which the stand-in reports as an asynchronous error. */
static void start_in_opposite_orders(comm_t *comm)
{
    stamper_t plans[] = {stamper_open(comm, COMM_HALO(.device = true)),
                         stamper_open(comm, COMM_HALO(.device = true, .site_bytes = 32))};
    stamper_t *mine = &plans[comm_rank(comm) % 2];
    stamper_round(mine);
    FAILS(comm_cuda_halo_synchronize(mine->halo), COMM_ERR_DEVICE, "route nccl: NCCL reported");
    stamper_t *other = &plans[1 - comm_rank(comm) % 2];
    FAILS(comm_halo_start(other->halo, other->args.field), COMM_ERR_DEVICE, "NCCL reported");
    stamper_close(&plans[0]);
    stamper_close(&plans[1]);
}

CONFORMANCE_ON_PART(gpu_standin, an_asynchronous_error_of_nccl_ends_in_a_sentence, 2, false)
{
    if (!skips_on_one_gpu(comm))
        run_on_nccl(comm, COMM_OPTIONS(.shm = COMM_ON), start_in_opposite_orders);
}

static void *wait_for_both(void *arg)
{
    comm_request_t **requests = arg;
    comm_t *comm = NULL;
    OK(comm_wait(requests[0]));
    OK(comm_wait(requests[1]));
    return NULL;
}

/* A later stage is launched from whichever wait finds it ready. Here that is the wait for a host message, which the
 * peer sends only after its exchange. The wait runs first with another current device, and then on a thread
 * that is new to CUDA, as the progress thread is. */
CONFORMANCE_ON_PART(gpu_standin, any_wait_advances_a_plan_whatever_its_current_device, 2, false)
{
    if (skips_on_one_gpu(comm))
        return;
    comm_t *family = family_with(comm, 2, COMM_OPTIONS(.device_copy = COMM_OFF, .cuda_ipc = COMM_OFF, .timeout = 10));
    stamper_t stamper = stamper_open(family, COMM_HALO(.device = true, .corners = 2, .schedule = COMM_STAGED));
    for (int round = 0; round < 2; round++) {
        int token = 0, device = -1, after = -1;
        stamper_launch(&stamper);
        await_all_ranks(comm);
        if (comm_rank(comm) == 0) {
            finish_request(family, started_recv(family, VALUE(token), 1, 0));
            OK(comm_halo_start(stamper.halo, stamper.args.field));
            OK(comm_halo_wait(stamper.halo));
            finish_request(family, started_send(family, VALUE(token), 1, 0));
            continue;
        }
        OK(comm_halo_start(stamper.halo, stamper.args.field));
        comm_request_t *requests[] = {started_send(family, VALUE(token), 0, 0),
                                      started_recv(family, VALUE(after), 0, 0)};
        CUDA(cudaGetDevice(&device));
        if (round == 0) {
            CUDA(cudaSetDevice(!device));
            wait_for_both(requests);
            CUDA(cudaGetDevice(&after));
            CHECK(after == !device, "the wait changed the current device");
            CUDA(cudaSetDevice(device));
        } else {
            pthread_t thread;
            CHECK(pthread_create(&thread, NULL, wait_for_both, requests) == 0 && pthread_join(thread, NULL) == 0,
                  "no thread");
        }
        OK(comm_halo_wait(stamper.halo));
        OK(comm_request_free(requests[0]));
        OK(comm_request_free(requests[1]));
    }
    stamper_check(&stamper, 2);
    stamper_close(&stamper);
    OK(comm_finalize(family));
}
