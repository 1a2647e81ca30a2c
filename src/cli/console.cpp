#include "cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "support/error.h"

namespace carina::cli {
namespace {

constexpr const char* kClearLine = "\r\033[K";

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    refuse("cannot write to standard output: {}", std::strerror(errno));
  }
}

void print_line(std::string_view text) { print(std::string(text) + "\n"); }

void print_message(std::string_view severity, std::string_view text) {
  std::string line = fmt::format("carina: {}: {}\n", severity, text);
  std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' ' && letter != '\n'; }, '?');
  if (isatty(STDERR_FILENO) != 0) line.insert(0, kClearLine);
  std::fputs(line.c_str(), stderr);
}

ProgressBar::ProgressBar(std::string label) : label_(std::move(label)) {
  if (isatty(STDERR_FILENO) != 0) thread_ = std::thread(&ProgressBar::draw_until_stopped, this);
}

ProgressBar::~ProgressBar() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(mutex_);
  stopped_ = true;
  lock.unlock();
  wake_.notify_one();
  thread_.join();
  std::fputs(kClearLine, stderr);
}

void ProgressBar::set(int64_t done, int64_t total) {
  const std::lock_guard lock(mutex_);
  done_ = done;
  total_ = total;
}

void ProgressBar::draw_until_stopped() {
  using namespace std::chrono_literals;
  constexpr int kWidth = 30;
  std::unique_lock lock(mutex_);
  for (auto pause = 500ms; !wake_.wait_for(lock, pause, [&] { return stopped_; }); pause = 100ms) {
    std::string bar;
    if (total_ > 1)
      bar = fmt::format(" [{:<{}}] {}/{}", std::string(kWidth * done_ / total_, '#'), kWidth, done_, total_);
    std::fputs(fmt::format("{}{}{} {:.1f} s", kClearLine, label_, bar, stopwatch_.seconds()).c_str(), stderr);
  }
}

}  // namespace carina::cli
