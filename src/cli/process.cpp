#include "cli/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>

#include "support/error.h"

namespace carina::cli {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File open_descriptor(int descriptor, const char* mode) {
  File file(fdopen(descriptor, mode), std::fclose);
  if (!file) refuse("cannot start a process: {}", std::strerror(errno));
  return file;
}

pid_t spawn(const std::vector<std::string>& command, std::FILE* input, std::FILE* output, bool quiet) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
  if (quiet) posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int cause = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (cause != 0) refuse("cannot run {}: {}", command[0], std::strerror(cause));
  return child;
}

}  // namespace

int run_process(const std::vector<std::string>& command, const ProcessOptions& options) {
  const File input = open_descriptor(memfd_create("input", MFD_CLOEXEC), "w+");
  std::fwrite(options.input.data(), 1, options.input.size(), input.get());
  if (std::fseek(input.get(), 0, SEEK_SET) != 0) refuse("cannot start a process: {}", std::strerror(errno));
  int ends[2] = {-1, -1};
  if (pipe2(ends, O_CLOEXEC) != 0) refuse("cannot start a process: {}", std::strerror(errno));
  const File output = open_descriptor(ends[0], "r");
  const pid_t child = spawn(command, input.get(), open_descriptor(ends[1], "w").get(), options.quiet);

  std::string line;
  for (int letter = 0; (letter = std::getc(output.get())) != EOF;) {
    line += static_cast<char>(letter);
    if (letter == '\n') options.on_line(std::exchange(line, {}));
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::string own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace carina::cli
