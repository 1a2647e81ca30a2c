#include "support/suggest.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/text.h"

namespace carina {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates) {
  const std::string typed = lower_case(name);
  const std::string* closest = nullptr;
  size_t least = std::max<size_t>(2, typed.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    const std::string known = lower_case(candidate);
    const bool is_part = typed.size() >= 4 && known.find(typed) != known.npos;
    const size_t distance = std::min(edit_distance(typed, known), is_part ? 2 : least);
    if (distance < least) least = distance, closest = &candidate;
  }
  return closest != nullptr ? "; did you mean " + *closest + "?" : "";
}

}  // namespace carina
