#include "support/error.h"

namespace carina {

void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

void assertion_failed(const char* condition, const char* file, int line) {
  internal_error("{}:{}: expected {}", file, line, condition);
}

}  // namespace carina
