#ifndef CARINA_THREAD_POOL_H
#define CARINA_THREAD_POOL_H

#include "../carina_runtime.h"

typedef struct carina_thread_pool carina_thread_pool;

// Null if the system has no threads to give.
carina_thread_pool* carina_thread_pool_create(int workers);
void carina_thread_pool_free(carina_thread_pool* pool);

// As carina_platform::parallel.
void carina_thread_pool_run(void* context, carina_kernel kernel, uint8_t* arena, const uint8_t* weights,
                            const uint32_t* arguments, int32_t tasks);

#endif
