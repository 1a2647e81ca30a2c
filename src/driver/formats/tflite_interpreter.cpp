#include "driver/formats/tflite_interpreter.h"

#include <algorithm>
#include <set>

#include "codegen/cpu/evaluate.h"
#include "driver/pipeline.h"
#include "driver/stopwatch.h"

namespace carina::driver {
namespace {

// The operator by itself, with the types that the file declares.
ir::Graph isolate(const ir::Graph& graph, ir::Node node) {
  ir::Graph single;
  for (ir::TensorId& id : node.inputs) {
    if (id == ir::kNoTensor) continue;
    const bool is_input = !graph[id].is_constant() && !graph[id].is_variable;
    id = single.add(graph[id]);
    if (is_input) single.inputs.push_back(id);
  }
  for (ir::TensorId& id : node.outputs) {
    if (id != ir::kNoTensor) single.outputs.push_back(id = single.add(graph[id]));
  }
  single.nodes.push_back(std::move(node));
  return single;
}

// TFLite's resource variables, which live outside the arena.
class Variables {
 public:
  void clear() { *this = {}; }

  // `memory` gives the bytes of a tensor of `graph`.
  void execute(const ir::Graph& graph, const ir::Node& node,
               const std::function<std::span<uint8_t>(ir::TensorId)>& memory) {
    if (node.op == "VAR_HANDLE") {
      names_[{&graph, operand(node.outputs, 0)}] = variable_name(node);
    } else if (node.op == "ASSIGN_VARIABLE") {
      const ir::TensorId source = operand(node.inputs, 1);
      const ByteSpan bytes = graph[source].is_constant() ? ByteSpan(*graph[source].data) : memory(source);
      value(graph, node).assign(bytes.begin(), bytes.end());
    } else if (node.op == "READ_VARIABLE") {
      const std::span<uint8_t> result = memory(operand(node.outputs, 0));
      Bytes& bytes = value(graph, node);
      if (bytes.empty()) bytes.assign(result.size(), initial_byte(graph[node.outputs[0]]));
      if (bytes.size() != result.size())
        refuse("the variable has {} bytes, not {}", bytes.size(), result.size());
      std::ranges::copy(bytes, result.begin());
    } else if (initialised_.insert(&node).second) {
      initialise(node.attributes.graph("init_subgraph_index"));
    }
  }

 private:
  static ir::TensorId operand(const std::vector<ir::TensorId>& ids, size_t index) {
    if (index >= ids.size() || ids[index] == ir::kNoTensor) refuse("an operand is missing");
    return ids[index];
  }

  Bytes& value(const ir::Graph& graph, const ir::Node& node) {
    const auto name = names_.find({&graph, operand(node.inputs, 0)});
    if (name == names_.end()) refuse("its variable does not come from a VAR_HANDLE");
    return values_[name->second];
  }

  void initialise(const ir::Graph& graph) {
    const auto unsupported = [](auto) -> std::span<uint8_t> {
      refuse("it may only assign constants to variables");
    };
    for (const ir::Node& node : graph.nodes) {
      if (!is_variable_operator(node)) unsupported(0);
      execute(graph, node, unsupported);
    }
  }

  std::map<std::pair<const ir::Graph*, ir::TensorId>, std::string> names_;
  std::map<std::string, Bytes> values_;
  std::set<const ir::Node*> initialised_;
};

class Interpreter : public Runner {
 public:
  Interpreter(const Program& program, const PlannedGraph& planned, const OperatorPackages& packages,
              int threads, CpuStepObserver observer)
      : program_(program),
        graph_(planned.graph),
        offsets_(planned.offsets),
        arena_(program.profiles()[0].arena_bytes),
        own_memory_(graph_.tensors.size()),
        observer_(std::move(observer)) {
    for (const auto& [index, package] : packages) {
      kernels_.try_emplace(index, package, package::RunnerOptions{.threads = threads});
    }
    Interpreter::reset_state();
  }

  void set_inputs(std::span<const ir::Tensor> inputs) override {
    program_.select_profile(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) store(graph_.inputs[i], inputs[i]);
  }

  void invoke() override {
    size_t stream = 0;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const ir::Node& node = graph_.nodes[index];
      const std::string label = node.origin.str();
      const Stopwatch stopwatch;
      with_context(label,
                   [&] { is_npu_operator(node) ? run_on_npu(node, stream++) : run_on_cpu(node, index); });
      if (observer_ && !is_npu_operator(node)) observer_(label, stopwatch.seconds());
    }
  }

  std::vector<ir::Tensor> outputs() const override {
    std::vector<ir::Tensor> outputs;
    for (const ir::TensorId id : graph_.outputs) outputs.push_back(load(id));
    return outputs;
  }

  void reset_state() override {
    variables_.clear();
    for (auto& [index, kernel] : kernels_) kernel.reset();
    for (ir::TensorId id = 0; id < std::ssize(graph_.tensors); ++id) {
      if (graph_[id].is_variable) std::ranges::fill(memory(id), initial_byte(graph_[id]));
    }
  }

 private:
  // A tensor that the file does not plan overlaps with nothing.
  std::span<uint8_t> memory(ir::TensorId id) const {
    const size_t bytes = graph_[id].byte_size();
    if (offsets_[id] >= 0) return std::span(arena_).subspan(offsets_[id], bytes);
    if (graph_[id].is_constant() && own_memory_[id].empty()) own_memory_[id] = *graph_[id].data;
    own_memory_[id].resize(bytes);
    return own_memory_[id];
  }

  ir::Tensor load(ir::TensorId id) const {
    ir::Tensor tensor = graph_[id];
    const ByteSpan bytes = memory(id);
    tensor.data = std::make_shared<const Bytes>(bytes.begin(), bytes.end());
    return tensor;
  }

  void store(ir::TensorId id, const ir::Tensor& value) {
    const std::span<uint8_t> bytes = memory(id);
    if (value.data->size() > bytes.size())
      refuse("\"{}\" is too small for its {} bytes", graph_[id].name, value.data->size());
    std::fill(std::ranges::copy(*value.data, bytes.begin()).out, bytes.end(), 0);
  }

  void run_on_npu(const ir::Node& node, size_t stream) {
    std::vector<sim::Region> regions(1);
    const auto add = [&](ir::TensorId id, bool initialised) {
      if (regions.size() < isa::kRegions && offsets_[id] > 0 && offsets_[id] % 16 != 0) {
        refuse("the driver rejects \"{}\" at offset {}, which is not a multiple of 16", graph_[id].name,
               offsets_[id]);
      }
      const std::span<uint8_t> bytes = memory(id);
      regions.push_back({bytes.data(), bytes.size(), initialised});
    };
    // Vela passes data from one operator to the next through the scratch memory.
    for (size_t i = kScratch; i < node.inputs.size(); ++i)
      add(node.inputs[i], i >= kFirstInput || stream > 0);
    for (const ir::TensorId id : node.outputs) add(id, graph_[id].is_variable);
    program_.simulators(0)[stream].run(regions);
  }

  void run_on_cpu(const ir::Node& node, size_t index) {
    if (is_variable_operator(node))
      return variables_.execute(graph_, node, [&](auto id) { return memory(id); });
    std::vector<ir::Tensor> inputs;
    for (const ir::TensorId id : node.inputs) {
      if (id != ir::kNoTensor && !graph_[id].is_constant() && !graph_[id].is_variable)
        inputs.push_back(load(id));
    }
    const std::vector<ir::Tensor> results = kernels_.at(index).run(inputs);
    auto result = results.begin();
    for (const ir::TensorId id : node.outputs) {
      if (id != ir::kNoTensor) store(id, *result++);
    }
  }

  const Program& program_;
  const ir::Graph& graph_;
  const ir::Ints& offsets_;
  mutable Bytes arena_;
  mutable std::vector<Bytes> own_memory_;
  std::map<size_t, package::Runner> kernels_;
  Variables variables_;
  CpuStepObserver observer_;
};

}  // namespace

OperatorPackages compile_cpu_operators(const ir::Graph& graph) {
  OperatorPackages packages;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const ir::Node& node = graph.nodes[index];
    if (is_npu_operator(node) || is_variable_operator(node)) continue;
    const ir::Graph single = isolate(graph, node);
    const ir::Graph bound = shape::specialize(single, signature_of(single).shapes());
    const LoweredGraph lowered = run_passes(bound, {}, {.as_reference = true});
    packages.emplace(index, cpu::compile_graph(lowered.graph, {.tune_above = cpu::kTuneHeavy}));
  }
  return packages;
}

std::unique_ptr<Runner> make_interpreter(const Program& program, const PlannedGraph& planned,
                                         const OperatorPackages& packages, int threads,
                                         const CpuStepObserver& observer) {
  return std::make_unique<Interpreter>(program, planned, packages, threads, observer);
}

}  // namespace carina::driver
