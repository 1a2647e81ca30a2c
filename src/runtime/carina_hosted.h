// Loads a package's kernels into a Linux process, and gives them threads.
// The kernels are native code: load only packages that you trust.
#ifndef CARINA_HOSTED_H
#define CARINA_HOSTED_H

#include "carina_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

// The best kind of kernels that this processor runs.
carina_host carina_native_host(void);
int carina_host_is_supported(carina_host host);

typedef struct carina_hosted carina_hosted;

// Fills in the platform's `kernels` and `parallel`, for one model. `threads` counts the calling thread.
carina_status carina_hosted_load(carina_hosted** hosted, const carina_package* package, int threads,
                                 carina_platform* platform);
void carina_hosted_free(carina_hosted* hosted);

#ifdef __cplusplus
}
#endif

#endif
