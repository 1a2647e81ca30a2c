#pragma once

#include <cstddef>
#include <functional>

namespace carina {

int core_count();

// Calls body(0) to body(count - 1) on up to `threads` threads (0: one per core); serially when nested.
// Rethrows the exception of the lowest index, so that errors do not depend on timing.
void parallel_for(size_t count, const std::function<void(size_t)>& body, int threads = 0);

}  // namespace carina
