#pragma once

#include "ir/dim_algebra.h"
#include "support/error.h"

namespace carina::ir {

// The tokens of the text form. Spaces and comments between them are skipped.
class TextReader {
 public:
  explicit TextReader(std::string_view text);

  char peek();  // 0 at the end
  bool follows_directly(char c) const { return rest_.starts_with(c); }
  bool take(std::string_view token);  // a word only if all of it matches
  void expect(std::string_view token);
  void expect_end();

  std::string_view word(std::string_view also = "");  // letters, digits, '_' and those in `also`
  std::string quoted();
  std::string word_or_quoted(std::string_view also = "") {
    return peek() == '"' ? quoted() : std::string(word(also));
  }
  bool at_number();
  bool at_integer();  // a number without a point or an exponent
  int64_t integer();
  double real();
  Dim dim();

  // Calls `read_item` for each item of a list that is separated by commas and ends with `close`.
  template <typename ReadItem>
  void list_until(std::string_view close, ReadItem read_item) {
    while (!take(close)) {
      read_item();
      if (!take(",")) return expect(close);
    }
  }

  // Runs `read` one level of nesting deeper.
  template <typename Read>
  auto nested(Read read) {
    enter();
    auto result = read();
    --depth_;
    return result;
  }

  [[noreturn]] void fail(std::string_view expected);
  int line() const;

 private:
  void enter();
  Dim product();
  Dim factor();

  std::string_view text_, rest_;
  int depth_ = 0;
};

// Whether `text` can be written without quotes where TextReader::word reads it.
bool is_word(std::string_view text, std::string_view also = "");

// Inverse to TextReader::quoted.
std::string quote(std::string_view text);

}  // namespace carina::ir
