// Prints CPU milliseconds: to import a model, to infer its shapes for the first time in the process, which
// includes building the registry, and to infer them again.
#include <ctime>

#include "frontend/frontend.h"
#include "shape/infer.h"

template <typename Work>
double milliseconds(Work work) {
  const std::clock_t start = std::clock();
  work();
  return 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  carina::ir::Graph model;
  fmt::print("{}", milliseconds([&] { model = carina::frontend::import_model(argv[1]); }));
  for (int run = 0; run < 2; ++run) {
    carina::ir::Graph graph = model;
    fmt::print(" {}", milliseconds([&] { carina::shape::infer(graph).check(); }));
  }
}
