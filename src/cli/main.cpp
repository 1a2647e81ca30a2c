#include <algorithm>
#include <csignal>

#include "cli/arguments.h"
#include "cli/console.h"
#include "driver/present/present.h"

namespace carina::cli {
namespace {

int fail(ErrorKind kind, const std::string& message, bool json) {
  print_message(kind == ErrorKind::kInternal ? "internal error, which is a bug in Carina" : "error", message);
  if (json) std::puts(driver::object_json("error", message).c_str());
  return static_cast<int>(kind);
}

int main(const std::vector<std::string>& words) {
  const bool json = std::ranges::count(words, "--json") != 0;
  try {
    const std::optional<Arguments> arguments = parse_arguments(words);
    return arguments ? arguments->command(*arguments) : 0;
  } catch (const Error& error) {
    return fail(error.kind(), error.what(), json);
  } catch (const std::bad_alloc&) {
    return fail(ErrorKind::kRefused, "there is not enough memory", json);
  } catch (const std::exception& error) {
    return fail(ErrorKind::kInternal, error.what(), json);
  }
}

}  // namespace
}  // namespace carina::cli

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size then fails the write, as a full disk does
  return carina::cli::main({argv + 1, argv + argc});
}
