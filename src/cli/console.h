#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "driver/stopwatch.h"

namespace carina::cli {

void print(std::string_view text);       // to standard output; refuses if that fails
void print_line(std::string_view text);  // likewise
void print_message(std::string_view severity, std::string_view text);  // to standard error

// A line on a terminal's standard error, which appears once the work has taken half a second.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ~ProgressBar();

  void set(int64_t done, int64_t total);

 private:
  void draw_until_stopped();

  std::string label_;
  driver::Stopwatch stopwatch_;
  int64_t done_ = 0, total_ = 0;
  bool stopped_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::thread thread_;
};

}  // namespace carina::cli
