#pragma once

#include <fmt/core.h>

#include <functional>
#include <string>

namespace carina {

// The text of each item, or of what `view` gives for it, with `separator` in between.
template <typename Range, typename View = std::identity>
std::string join(const Range& items, std::string_view separator, View view = {}) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    text += fmt::format("{}{}", first ? "" : separator, std::invoke(view, item));
    first = false;
  }
  return text;
}

}  // namespace carina
