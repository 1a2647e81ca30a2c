// Compiles a model for each NPU, and prints the simulated cycles.
#include <driver/compile.h>

int main(int argc, char** argv) try {
  namespace driver = carina::driver;
  if (argc != 2) carina::usage_error("usage: compare_npus MODEL");
  const driver::Model model = driver::read_model(argv[1]);
  for (const carina::isa::Accelerator& npu : carina::isa::accelerators()) {
    const driver::Compilation compilation = driver::compile(model, {.accelerator = std::string(npu.name)});
    const driver::Artifact artifact(driver::describe(compilation));
    fmt::print("{:<16}{:>10} cycles\n", npu.name, artifact.performance(0).total.cycles);
  }
  return 0;
} catch (const carina::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return static_cast<int>(error.kind());
}
