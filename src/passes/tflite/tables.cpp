#include "passes/tflite/tables.h"

namespace carina::passes {

Expansions tflite_expansions() {
  using namespace tflite;
  Expansions expansions;
  for (const auto& rows : {activation_rows, arithmetic_rows, control_rows, linear_rows, movement_rows,
                           recurrent_rows, reduction_rows, selection_rows, softmax_rows}) {
    for (const Row& row : rows())
      expansions.push_back({std::string(ir::kTfliteDomain), row.op, row.expand, row.note});
  }
  return expansions;
}

}  // namespace carina::passes
