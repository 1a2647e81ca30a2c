#pragma once

#include "shape/infer.h"

// What `carina shapes` prints:
//   apply_input_shape(graph, spec);
//   Result result = infer(graph, {.strict = strict, .malformed = ErrorKind::kRefused});
// then one of the reports, and exit status 1 unless result.ok().
namespace carina::shape {

std::string text_report(const ir::Graph& graph, const Result& result);  // without the errors
std::string json_report(const ir::Graph& graph, const Result& result);  // one object

}  // namespace carina::shape
