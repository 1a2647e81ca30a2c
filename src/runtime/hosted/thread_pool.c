// Kernels take microseconds, so workers spin between them for a while before they sleep.
#include "thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

enum { kSpins = 200000 };

struct carina_thread_pool {
  // The job. It changes only while no task is unfinished.
  carina_kernel kernel;
  uint8_t* arena;
  const uint8_t* weights;
  const uint32_t* arguments;

  atomic_int unclaimed, unfinished;  // tasks
  atomic_int sleepers;
  atomic_bool closing;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  int workers;
  pthread_t threads[];
};

// Claims are large at first and shrink, so that the threads finish together.
static void work(carina_thread_pool* pool, int threads) {
  int left = atomic_load(&pool->unclaimed);
  while (left > 0) {
    const int count = (left - 1) / (2 * threads) + 1;
    if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - count)) continue;
    pool->kernel(pool->arena, pool->weights, pool->arguments, left - count, count);
    atomic_fetch_sub(&pool->unfinished, count);
    left = atomic_load(&pool->unclaimed);
  }
}

static bool is_needed(carina_thread_pool* pool) {
  return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->closing);
}

static void wait_until_needed(carina_thread_pool* pool) {
  for (int spin = 0; spin < kSpins; ++spin) {
    if (is_needed(pool)) return;
  }
  pthread_mutex_lock(&pool->mutex);
  atomic_fetch_add(&pool->sleepers, 1);
  while (!is_needed(pool)) pthread_cond_wait(&pool->wake, &pool->mutex);
  atomic_fetch_sub(&pool->sleepers, 1);
  pthread_mutex_unlock(&pool->mutex);
}

static void wake_sleepers(carina_thread_pool* pool) {
  if (atomic_load(&pool->sleepers) == 0) return;
  pthread_mutex_lock(&pool->mutex);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->mutex);
}

static void* serve(void* context) {
  carina_thread_pool* pool = context;
  for (wait_until_needed(pool); !atomic_load(&pool->closing); wait_until_needed(pool)) {
    work(pool, pool->workers + 1);
  }
  return NULL;
}

carina_thread_pool* carina_thread_pool_create(int workers) {
  carina_thread_pool* pool = calloc(1, sizeof *pool + workers * sizeof(pthread_t));
  if (pool == NULL) return NULL;
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->wake, NULL);
  for (; pool->workers < workers; ++pool->workers) {
    if (pthread_create(&pool->threads[pool->workers], NULL, serve, pool) != 0) {
      carina_thread_pool_free(pool);
      return NULL;
    }
  }
  return pool;
}

void carina_thread_pool_free(carina_thread_pool* pool) {
  if (pool == NULL) return;
  atomic_store(&pool->closing, true);
  wake_sleepers(pool);
  for (int i = 0; i < pool->workers; ++i) pthread_join(pool->threads[i], NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->mutex);
  free(pool);
}

void carina_thread_pool_run(void* context, carina_kernel kernel, uint8_t* arena, const uint8_t* weights,
                            const uint32_t* arguments, int32_t tasks) {
  carina_thread_pool* pool = context;
  pool->kernel = kernel;
  pool->arena = arena;
  pool->weights = weights;
  pool->arguments = arguments;
  atomic_store(&pool->unfinished, tasks);
  atomic_store(&pool->unclaimed, tasks);
  wake_sleepers(pool);
  work(pool, pool->workers + 1);
  for (long spin = 0; atomic_load(&pool->unfinished) > 0; ++spin) {
    if (spin > kSpins) sched_yield();
  }
}
