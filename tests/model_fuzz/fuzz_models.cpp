// Fuzzes both frontends, the text form and the shape options, and infers the shapes of whatever they accept.
// The first argument is a folder for the corpus, which is seeded here.
#include <cstring>
#include <filesystem>
#include <random>

#include "frontend/frontend.h"
#include "frontend/onnx.h"
#include "frontend/tflite.h"
#include "ir/text.h"
#include "shape/infer.h"
#include "shape/profile.h"
#include "shape/registry.h"
#include "support/file.h"
#include "tests/shape/graph_rows.h"
#include "tests/shape/rule_rows.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace carina {
namespace {

constexpr std::string_view kGraphMark = "graph", kOptionsMark = "--";

// Bad input may be refused. Anything else that it causes is a bug, and ends the run.
template <typename Work>
void tolerating_refusal(Work work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal) throw;
  }
}

void infer_and_specialize(const ir::Graph& model) {
  ir::Graph graph = model;
  shape::infer(graph).check();
  shape::Profile profile;
  for (const ir::TensorId id : graph.inputs) {
    ir::Ints& dims = profile.inputs.emplace_back();
    for (const ir::Dim& dim : graph[id].type.shape.value_or(ir::Shape()))
      dims.push_back(dim.is_constant() ? dim.value() : 4);
  }
  shape::specialize(model, profile);
}

// "--" and then the four options, a line each.
void read_options(std::string_view text) {
  static const ir::Graph model =
      ir::parse("graph(%x: f32[N,3,H,W], %y: i8[?,N] stored(1, 1), %z: f32) { return %x }");
  shape::ShapeOptions options;
  for (std::string* option : {&options.input_shape, &options.dynamic_dims, &options.dynamic_batch_size,
                              &options.dynamic_image_size}) {
    *option = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), option->size() + 1));
  }
  ir::Graph graph = model;
  shape::apply_input_shape(graph, options.input_shape);
  shape::specialize(model, shape::make_profiles(model, options).profiles[0]);
}

void read_anything(ByteSpan bytes) {
  const std::string_view text = text_of(bytes);
  if (text.starts_with(kOptionsMark)) return read_options(text.substr(kOptionsMark.size()));
  if (text.starts_with(kGraphMark)) {
    const ir::Graph graph = ir::parse(text);
    ir::print(graph, {.max_elements = 16});
    return infer_and_specialize(graph);
  }
  if (frontend::format_of(bytes) == frontend::Format::kOnnx)
    return infer_and_specialize(frontend::import_onnx(bytes));
  frontend::TfliteInfo info;
  const ir::Graph graph = frontend::import_tflite(bytes, &info);
  frontend::export_tflite(graph, info);
  infer_and_specialize(graph);
}

void write_seeds(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  int count = 0;
  const auto add = [&](ByteSpan seed) { write_file(folder / fmt::format("seed{}", count++), seed); };
  const auto add_graph = [&](const std::string& text) {
    add(bytes_of(text));
    tolerating_refusal([&] {
      ir::Graph graph = ir::parse(text);
      shape::infer(graph);
      add(frontend::export_tflite(graph, {"", {{"m", {1}}}, {{"s", {}, {"out"}}}}));
    });
  };
  for (const shape::rows::Row& row : shape::rows::all_rows()) add_graph(graph_text(row));
  for (const shape::rows::GraphRow& row : shape::rows::kGraphs) add_graph(row.text);
  for (const std::string_view options : {"--x:1,3,-1,-1;y:-1,1;z:\n8,8,2;9,9,3",
                                         "--x:-1,3,8,8;y:2,-1;z:4\n\n1,2", "--z:1;x:1,3,-1,-1\n\n\n4,4"}) {
    add(bytes_of(options));
  }
  std::set<std::filesystem::path> tests(std::filesystem::directory_iterator(NODE_TESTS), {});
  for (const std::filesystem::path& test : tests) {
    const Bytes model = read_file(test / "model.onnx");
    if (model.size() < 2000 && test.string().find("test_cast") == std::string::npos) add(model);
  }
}

// Replaces a number or an operator of a text graph, which keeps it well formed and so reaches the rules.
std::string mutate_token(std::string text, std::minstd_rand& random) {
  constexpr const char* kSizes[] = {"0",
                                    "1",
                                    "2",
                                    "-1",
                                    "-2",
                                    "3",
                                    "5",
                                    "33",
                                    "129",
                                    "2147483647",
                                    "4294967296",
                                    "9223372036854775807",
                                    "-9223372036854775808",
                                    "N",
                                    "?",
                                    "1,1",
                                    "2,0,3",
                                    ""};
  static const std::vector<std::string> operators = shape::builtin_operators();
  if (const size_t end = text.find('(', text.find(" = ", random() % text.size()));
      end != text.npos && random() % 4 == 0) {
    const size_t start = text.rfind(' ', end) + 1;
    return text.replace(start, end - start, operators[random() % operators.size()]);
  }
  size_t start = random() % text.size();
  while ((start = text.find_first_of("-0123456789N", start + 1)) != text.npos &&
         !std::strchr("[, =", text[start - 1])) {
  }
  if (start == text.npos) return text;
  return text.replace(start, text.find_first_of(",]) }", start) - start,
                      kSizes[random() % std::size(kSizes)]);
}

}  // namespace
}  // namespace carina

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  if (*argc > 1 && !std::filesystem::is_regular_file((*argv)[1])) carina::write_seeds((*argv)[1]);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  const std::string_view text = carina::text_of({data, size});
  if (!text.starts_with(carina::kGraphMark) || random() % 4 == 0)
    return LLVMFuzzerMutate(data, size, max_size);
  std::string mutated(text);
  for (unsigned left = 1 + random() % 3; left > 0; --left) mutated = carina::mutate_token(mutated, random);
  return mutated.copy(reinterpret_cast<char*>(data), max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  carina::tolerating_refusal([&] { carina::read_anything({data, size}); });
  return 0;
}
