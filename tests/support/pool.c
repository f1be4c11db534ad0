#include "pool.h"

#include <pthread.h>
#include <stdlib.h>

struct pool {
    comm_t *comm;
    int count;
    bool is_running, helps;
    pthread_barrier_t barrier; /* is passed before and after each loop */
    comm_share_t share;        /* NULL ends the threads */
    void *work;
    struct member {
        pool_t *pool;
        pthread_t thread;
    } members[];
};

static void *serve(void *arg)
{
    const struct member *member = arg;
    pool_t *pool = member->pool;
    for (;;) {
        pthread_barrier_wait(&pool->barrier);
        if (!pool->share)
            return NULL;
        pool->share(pool->work, (int)(member - pool->members));
        pthread_barrier_wait(&pool->barrier);
    }
}

pool_t *pool_create(comm_t *comm, int count)
{
    pool_t *pool = conformance_allocate(comm, sizeof *pool + (size_t)count * sizeof *pool->members);
    pool->comm = comm;
    pool->count = count;
    pool->members[0].thread = pthread_self();
    CHECK(pthread_barrier_init(&pool->barrier, NULL, (unsigned)count) == 0, "no barrier");
    for (int i = 1; i < count; i++) {
        pool->members[i].pool = pool;
        CHECK(pthread_create(&pool->members[i].thread, NULL, serve, &pool->members[i]) == 0, "no thread %d", i);
    }
    return pool;
}

static void start_others(pool_t *pool, comm_share_t share, void *work)
{
    comm_t *comm = pool->comm;
    CHECK(pthread_equal(pthread_self(), pool->members[0].thread), "the pool was used from another thread");
    CHECK(!pool->is_running, "the pool was used from within itself");
    pool->is_running = true;
    pool->share = share;
    pool->work = work;
    pthread_barrier_wait(&pool->barrier);
}

static void join_others(pool_t *pool)
{
    pthread_barrier_wait(&pool->barrier);
    pool->is_running = false;
}

void pool_free(pool_t *pool)
{
    start_others(pool, NULL, NULL);
    for (int i = 1; i < pool->count; i++)
        pthread_join(pool->members[i].thread, NULL);
    pthread_barrier_destroy(&pool->barrier);
    free(pool);
}

void pool_for(comm_share_t share, void *work, int count, void *arg)
{
    pool_t *pool = arg;
    comm_t *comm = pool->comm;
    CHECK(count == pool->count, "%d shares for %d threads", count, pool->count);
    start_others(pool, share, work);
    share(work, 0);
    join_others(pool);
}

static void help(void *work, int thread)
{
    const pool_t *pool = work;
    comm_t *comm = pool->comm;
    OK(comm_threads_help(comm, thread, pool->count));
}

pool_t *pool_lend(comm_t *comm, int count, bool helps)
{
    pool_t *pool = pool_create(comm, count);
    pool->helps = helps;
    OK(comm_set_threads(comm, &COMM_THREADS(.run = pool_for, .arg = pool, .count = helps ? 1 : count, .min_bytes = 1)));
    if (helps) {
        start_others(pool, help, pool);
        OK(comm_threads_lead(comm, count));
    }
    return pool;
}

void pool_take_back(pool_t *pool)
{
    if (!pool)
        return;
    comm_t *comm = pool->comm;
    if (pool->helps) {
        OK(comm_threads_dismiss(comm, COMM_OK));
        join_others(pool);
    }
    OK(comm_set_threads(comm, NULL));
    pool_free(pool);
}
