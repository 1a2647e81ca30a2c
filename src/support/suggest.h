#pragma once

#include <string>
#include <vector>

namespace carina {

// The end of a message about a mistyped name: "; did you mean X?", or nothing if no candidate is close.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace carina
