#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace carina {

// The values are the command line's exit statuses.
enum class ErrorKind { kRefused = 1, kUsage = 2, kInternal = 70 };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

[[noreturn]] void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args);

// The input cannot be handled. Name the file, operator or tensor, and the cause.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::kRefused, format, fmt::make_format_args(args...));
}

// An option or an API was used wrongly.
template <typename... Args>
[[noreturn]] void usage_error(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::kUsage, format, fmt::make_format_args(args...));
}

// A bug in Carina. No input may lead here.
template <typename... Args>
[[noreturn]] void internal_error(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::kInternal, format, fmt::make_format_args(args...));
}

[[noreturn]] void assertion_failed(const char* condition, const char* file, int line);

// Runs `work`, and puts "context: " before the message of any Error from it.
template <typename Work>
decltype(auto) with_context(const std::string& context, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.kind(), context + ": " + error.what());
  }
}

}  // namespace carina

#define CARINA_ASSERT(condition) \
  ((condition) ? void() : ::carina::assertion_failed(#condition, __FILE_NAME__, __LINE__))
