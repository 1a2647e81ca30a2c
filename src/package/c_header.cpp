#include "package/c_header.h"

#include <algorithm>
#include <cmath>

#include "support/math.h"

namespace carina::package {
namespace {

constexpr int kCacheLine = 32;  // of the Cortex-M55 and M85

// {0} is the prefix and {1} its capitals.
constexpr std::string_view kInterface = R"(
/* Place these sections with the linker script. The constants are in .rodata.carina_constants. */
#define {1}_ARENA_ATTRIBUTES __attribute__((aligned({1}_ALIGNMENT), section(".bss.carina_arena")))
#define {1}_FAST_ATTRIBUTES __attribute__((aligned({1}_ALIGNMENT), section(".bss.carina_fast")))

#ifdef __cplusplus
extern "C" {{
#endif

/* The state of one instance of the model. It must not be moved or copied after {0}_init. */
typedef struct {0}_context {{
  void* opaque[48];
}} {0}_context;

typedef struct {0}_shape {{
  uint32_t rank;
  const uint32_t* dims;
}} {0}_shape;

/* Functions that return int give 0 for success. */
const char* {0}_status_text(int status);

/* Selects profile 0. `fast` may be NULL if {1}_FAST_BYTES is 0. */
int {0}_init({0}_context* context, void* arena, size_t arena_bytes, void* fast, size_t fast_bytes);

/* Changing the profile moves the inputs and outputs, and resets the states. */
int {0}_select({0}_context* context, uint32_t profile);
int {0}_select_shapes({0}_context* context, const {0}_shape* inputs, uint32_t count);

/* These point into the arena. A run may overwrite the inputs, and filling them may overwrite the outputs. */
void* {0}_input(const {0}_context* context, uint32_t index);
const void* {0}_output(const {0}_context* context, uint32_t index);

int {0}_run({0}_context* context);

/* After a run, how many indices of an output's axis are used: all, unless that depends on the data. */
uint32_t {0}_output_dim(const {0}_context* context, uint32_t index, uint32_t axis);

/* Gives the states that persist between runs their first values. */
void {0}_reset({0}_context* context);

/* Called before (`done` is 0) and after each step; any result but 0 stops the run. The NPU's driver gets
 * `user` too. */
void {0}_set_hook({0}_context* context, int (*hook)(void* user, const char* label, int done), void* user);

/* Called on the arena before and after the NPU runs. They do nothing unless the firmware defines them. */
void carina_clean_cache(void* start, size_t bytes);
void carina_invalidate_cache(void* start, size_t bytes);
{2}
#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view kSelfTest = R"(
/* Runs profile 0 on a stored input and compares the outputs with the expected ones. It resets the states. */
int {0}_self_test({0}_context* context);
)";

bool is_alphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// Octal escapes keep any name from ending the literal or forming a trigraph.
std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool is_safe = is_alphanumeric(c) || std::string_view(" _-.:;/").find(c) != std::string_view::npos;
    literal += is_safe ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
  }
  return literal + '"';
}

std::string c_type(ir::DType dtype) {
  if (dtype == ir::DType::kFloat32) return "float";
  if (dtype == ir::DType::kFloat64) return "double";
  return fmt::format("{}int{}_t", ir::is_integer(dtype) && ir::is_signed(dtype) ? "" : "u",
                     8 * ir::size_of(dtype));
}

template <typename Range, typename Format>
std::string initialiser(const Range& values, const Format& format) {
  std::string list;
  for (const auto& value : values) list += (list.empty() ? "" : ", ") + format(value);
  return "{" + list + "}";
}

class Macros {
 public:
  explicit Macros(std::string capitals) : capitals_(std::move(capitals)) {}

  template <typename Value>
  void define(const std::string& name, const Value& value) {
    text += fmt::format("#define {}_{} {}\n", capitals_, name, value);
  }

  void describe(const std::string& name, const ir::Tensor& tensor) {
    define(name + "_NAME", string_literal(tensor.name));
    define(name + "_TYPE", c_type(tensor.dtype()));
    if (!tensor.quantization) return;
    const auto real = [](float value) { return fmt::format("{:.9e}f", std::isfinite(value) ? value : 0.F); };
    const auto integer = [](int64_t value) { return fmt::format("({})", value); };
    const auto& [scales, zero_points, axis] = *tensor.quantization;
    define(name + "_SCALE", scales.size() == 1 ? real(scales[0]) : initialiser(scales, real));
    define(name + "_ZERO_POINT",
           scales.size() == 1 ? integer(zero_points[0]) : initialiser(zero_points, integer));
    if (scales.size() > 1) define(name + "_SCALE_AXIS", axis);
  }

  void measure(const std::string& name, const ir::Tensor& tensor) {
    define(name + "_RANK", tensor.rank());
    if (tensor.rank() > 0)
      define(name + "_SHAPE", initialiser(tensor.dims(), [](int64_t size) { return std::to_string(size); }));
    define(name + "_ELEMENTS", tensor.element_count());
    define(name + "_BYTES", tensor.byte_size());
  }

  std::string text;

 private:
  std::string capitals_;
};

void define_tensors(const Package& package, Macros& macros) {
  for (int profile = 0; profile < package.profile_count(); ++profile) {
    const std::string scope = package.profile_count() == 1 ? "" : fmt::format("PROFILE{}_", profile);
    for (const auto& [kind, tensors] :
         {std::pair{"INPUT", package.inputs(profile)}, {"OUTPUT", package.outputs(profile)}}) {
      if (profile == 0) macros.define(kind + std::string("_COUNT"), tensors.size());
      for (size_t i = 0; i < tensors.size(); ++i) {
        const std::string name = kind + std::to_string(i);
        if (profile == 0) macros.describe(name, tensors[i]);
        macros.measure(scope + name, tensors[i]);
      }
      macros.text += '\n';
    }
  }
}

}  // namespace

std::string symbol_prefix(std::string_view stem) {
  std::string prefix(stem);
  std::ranges::replace_if(prefix, std::not_fn(is_alphanumeric), '_');
  // These would be no identifier, a reserved one, or another library's.
  const bool is_taken =
      prefix.empty() || prefix[0] <= '9' || prefix[0] == '_' || prefix == "carina" || prefix == "ethosu";
  return is_taken ? "model_" + prefix : prefix;
}

std::string c_header(const Package& package, const HeaderOptions& options) {
  std::string capitals = options.prefix;
  for (char& letter : capitals) letter = static_cast<char>(std::toupper(letter));
  Macros macros(capitals);
  macros.define("HOST", string_literal(host_name(options.host)));
  if (!options.npu.empty()) macros.define("NPU", string_literal(options.npu));
  macros.define("ALIGNMENT", kCacheLine);
  macros.define("ARENA_BYTES", round_up(package.header().arena_bytes, kCacheLine));
  macros.define("FAST_BYTES", round_up(package.header().fast_bytes, kCacheLine));
  macros.define("CONSTANT_BYTES", package.header().bytes);
  if (options.stack_bytes > 0) macros.define("STACK_BYTES", options.stack_bytes);
  macros.define("PROFILE_COUNT", package.profile_count());
  macros.define("HAS_SELF_TEST", static_cast<int>(options.has_self_test));
  macros.text += '\n';
  define_tensors(package, macros);
  macros.text.pop_back();

  const std::string self_test = options.has_self_test ? fmt::format(kSelfTest, options.prefix) : "";
  return fmt::format(
             "/* Written by Carina. */\n#ifndef {0}_CARINA_H\n#define {0}_CARINA_H\n\n"
             "#include <stddef.h>\n#include <stdint.h>\n\n",
             capitals) +
         macros.text + fmt::format(kInterface, options.prefix, capitals, self_test);
}

}  // namespace carina::package
