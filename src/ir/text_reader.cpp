#include "ir/text_reader.h"

#include <algorithm>
#include <charconv>

#include "ir/limits.h"

namespace carina::ir {
namespace {

bool is_word_character(char c, std::string_view also = "") {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || also.find(c) != also.npos;
}

// How many characters at the front of `text` are a T; 0 if none are.
template <typename T>
size_t read_number(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() ? end - text.data() : 0;
}

}  // namespace

bool is_word(std::string_view text, std::string_view also) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) { return is_word_character(c, also); });
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    quoted += plain ? std::string(1, c) : fmt::format("\\{:02x}", static_cast<unsigned char>(c));
  }
  return quoted + '"';
}

TextReader::TextReader(std::string_view text) : text_(text), rest_(text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
}

char TextReader::peek() {
  while (!rest_.empty() && (std::isspace(static_cast<unsigned char>(rest_[0])) || rest_[0] == '#')) {
    rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.size(), rest_.find('\n')) : 1);
  }
  return rest_.empty() ? '\0' : rest_[0];
}

bool TextReader::take(std::string_view token) {
  peek();
  if (!rest_.starts_with(token)) return false;
  if (is_word(token) && rest_.size() > token.size() && is_word_character(rest_[token.size()], "."))
    return false;
  rest_.remove_prefix(token.size());
  return true;
}

void TextReader::expect(std::string_view token) {
  if (!take(token)) fail(fmt::format("\"{}\"", token));
}

void TextReader::expect_end() {
  if (peek(); !rest_.empty()) fail("the end");
}

std::string_view TextReader::word(std::string_view also) {
  peek();
  const std::string_view found(
      rest_.begin(), std::ranges::find_if(rest_, [&](char c) { return !is_word_character(c, also); }));
  if (found.empty()) fail("a name");
  rest_.remove_prefix(found.size());
  return found;
}

std::string TextReader::quoted() {
  expect("\"");
  std::string text;
  for (; !follows_directly('"'); rest_.remove_prefix(1)) {
    if (rest_.empty()) fail("a closing quote");
    uint8_t code = rest_[0];
    if (code == '\\') {
      const char* const digits = rest_.data() + 1;
      if (rest_.size() < 3 || std::from_chars(digits, digits + 2, code, 16).ptr != digits + 2)
        fail("two hexadecimal digits");
      rest_.remove_prefix(2);
    }
    text += static_cast<char>(code);
  }
  rest_.remove_prefix(1);
  return text;
}

bool TextReader::at_number() {
  double value = 0;
  peek();
  const size_t length = read_number(rest_, value);
  return length > 0 && (length == rest_.size() || !is_word_character(rest_[length]));
}

bool TextReader::at_integer() {
  int64_t whole = 0;
  double real = 0;
  return at_number() && read_number(rest_, whole) == read_number(rest_, real);
}

int64_t TextReader::integer() {
  int64_t value = 0;
  if (!at_integer()) fail("an integer");
  rest_.remove_prefix(read_number(rest_, value));
  return value;
}

double TextReader::real() {
  double value = 0;
  if (!at_number()) fail("a number");
  rest_.remove_prefix(read_number(rest_, value));
  return value;
}

Dim TextReader::dim() {
  for (Dim sum = product();;) {
    if (take("+")) {
      sum = sum + product();
    } else if (take("-")) {
      sum = sum - product();
    } else {
      return sum;
    }
  }
}

Dim TextReader::product() {
  for (Dim value = factor();;) {
    if (take("*")) {
      value = value * factor();
    } else if (take("//")) {
      value = floor_div(value, factor());
    } else if (take("%")) {
      value = floor_mod(value, factor());
    } else {
      return value;
    }
  }
}

Dim TextReader::factor() {
  if (take("?")) return unknown_dim();
  if (std::isdigit(static_cast<unsigned char>(peek())) || at_integer()) return integer();
  if (take("-")) return -nested([&] { return factor(); });
  const bool is_min = take("min"), is_max = !is_min && take("max");
  if (!is_min && !is_max && peek() != '(') return Dim::symbol(std::string(word()));
  expect("(");
  return nested([&] {
    Dim value = dim();
    while ((is_min || is_max) && take(",")) value = is_min ? min(value, dim()) : max(value, dim());
    expect(")");
    return value;
  });
}

void TextReader::enter() {
  if (++depth_ > kMaxTextNesting) refuse("it nests more than {} deep", kMaxTextNesting);
}

void TextReader::fail(std::string_view expected) {
  constexpr size_t kShown = 20;
  peek();
  refuse("expected {}, but found {}", expected,
         rest_.empty() ? "the end" : quote(rest_.substr(0, std::min(kShown, rest_.find('\n')))));
}

int TextReader::line() const {
  return 1 + static_cast<int>(std::count(text_.begin(), text_.end() - rest_.size(), '\n'));
}

Dim parse_dim(std::string_view text) {
  TextReader reader(text);
  const Dim dim = reader.dim();
  reader.expect_end();
  return dim;
}

}  // namespace carina::ir
