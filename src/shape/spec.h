#pragma once

#include "ir/graph.h"

// The texts of the shape options. Spaces around a part and a separator at the end are ignored; other
// mistakes are usage errors.
namespace carina::shape {

struct InputSpec {
  std::string name;
  ir::Ints dims;  // -1 is a hole
};

std::vector<InputSpec> parse_input_shape(std::string_view text);                        // "data:1,-1;scalar:"
std::vector<ir::Ints> parse_size_groups(std::string_view text, std::string_view flag);  // "96,96;128,160"

}  // namespace carina::shape
