#include <lld/Common/Driver.h>

#include <mutex>

#include "codegen/llvm/tools.h"
#include "support/file.h"

LLD_HAS_DRIVER(elf)

namespace carina::toolchain {
namespace {

Bytes run_linker(std::vector<std::string> arguments, const std::vector<Object>& objects,
                 const std::string& folder) {
  const std::string output = folder + "linked";
  arguments.insert(arguments.end(), {"--threads=1", "-o", output});
  for (const Object& object : objects) {
    arguments.push_back(folder + object.name + ".o");
    write_file(arguments.back(), object.content);
  }
  std::vector<const char*> pointers = {"ld.lld"};
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());

  static std::mutex mutex;  // LLD has global state
  const std::scoped_lock lock(mutex);
  std::string log;
  llvm::raw_string_ostream stream(log);
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    refuse("cannot link the kernels: {}", log);
  }
  return read_file(output);
}

}  // namespace

Bytes link_shared(const std::vector<Object>& objects, const std::string& folder) {
  const std::string script = folder + "exports";
  write_file(script, bytes_of(std::string_view("{ global: carina_kernel_*; local: *; };")));
  return run_linker({"-shared", "-s", "--gc-sections", "--version-script", script}, objects, folder);
}

const Toolchain* carina_toolchain() {
  static constexpr Toolchain kToolchain{retarget, link_shared, make_archive};
  return &kToolchain;
}

}  // namespace carina::toolchain
