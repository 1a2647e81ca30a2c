#include "support/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace carina {

int core_count() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void parallel_for(size_t count, const std::function<void(size_t)>& body, int threads) {
  thread_local bool nested = false;
  const size_t workers = nested ? 1 : std::min<size_t>(count, threads > 0 ? threads : core_count());
  if (workers <= 1) {
    for (size_t index = 0; index < count; ++index) body(index);
    return;
  }
  std::atomic<size_t> next = 0;
  std::mutex failure_mutex;
  size_t failed_index = count;
  std::exception_ptr failure;
  const auto work = [&] {
    nested = true;
    for (size_t index = next++; index < count; index = next++) {
      try {
        body(index);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(failure_mutex);
        if (index < failed_index) {
          failed_index = index;
          failure = std::current_exception();
        }
      }
    }
    nested = false;
  };
  {
    std::vector<std::jthread> pool(workers - 1);
    for (std::jthread& thread : pool) thread = std::jthread(work);
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace carina
