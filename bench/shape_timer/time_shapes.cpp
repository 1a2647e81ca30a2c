// Prints the CPU milliseconds that one import of a model takes, and then one inference of its shapes. Both
// are the first in the process, as they are for a user.
#include <ctime>

#include "frontend/frontend.h"
#include "shape/infer.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto milliseconds = [] { return 1e3 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; };
  const double start = milliseconds();
  carina::ir::Graph graph = carina::frontend::import_model(argv[1]);
  const double imported = milliseconds();
  carina::shape::infer(graph).check();
  fmt::print("{} {}\n", imported - start, milliseconds() - imported);
}
