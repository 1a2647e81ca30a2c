#include "ir/graph.h"

#include "support/error.h"

namespace carina::ir {
namespace {

template <typename T>
const T& typed(const Attribute* attribute, std::string_view name, std::string_view expected) {
  if (attribute == nullptr) refuse("attribute \"{}\" is missing", name);
  const T* value = std::get_if<T>(attribute);
  if (value == nullptr) refuse("attribute \"{}\" must be {}", name, expected);
  return *value;
}

}  // namespace

Attributes::Attributes(std::initializer_list<Map::value_type> entries) : entries_(entries) {}

const Attribute* Attributes::find(std::string_view name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second;
}

Attributes& Attributes::set(std::string name, Attribute value) {
  entries_.insert_or_assign(std::move(name), std::move(value));
  return *this;
}

void Attributes::erase(std::string_view name) {
  if (const auto found = entries_.find(name); found != entries_.end()) entries_.erase(found);
}

int64_t Attributes::integer(std::string_view name, std::optional<int64_t> fallback) const {
  const Attribute* found = find(name);
  return found == nullptr && fallback ? *fallback : typed<int64_t>(found, name, "an integer");
}

double Attributes::real(std::string_view name, std::optional<double> fallback) const {
  const Attribute* found = find(name);
  return found == nullptr && fallback ? *fallback : typed<double>(found, name, "a real number");
}

std::string Attributes::text(std::string_view name, std::optional<std::string_view> fallback) const {
  const Attribute* found = find(name);
  return found == nullptr && fallback ? std::string(*fallback) : typed<std::string>(found, name, "a string");
}

Ints Attributes::ints(std::string_view name, const std::optional<Ints>& fallback) const {
  const Attribute* found = find(name);
  return found == nullptr && fallback ? *fallback : typed<Ints>(found, name, "a list of integers");
}

Floats Attributes::floats(std::string_view name, const std::optional<Floats>& fallback) const {
  const Attribute* found = find(name);
  return found == nullptr && fallback ? *fallback : typed<Floats>(found, name, "a list of real numbers");
}

const Tensor& Attributes::tensor(std::string_view name) const {
  return typed<Tensor>(find(name), name, "a tensor");
}

const Graph& Attributes::graph(std::string_view name) const {
  return *typed<std::shared_ptr<const Graph>>(find(name), name, "a graph");
}

std::string Origin::str() const {
  std::string text = name.empty() ? type : fmt::format("{} \"{}\"", type, name);
  return index < 0 ? text : fmt::format("{} (node {})", text, index);
}

TensorId Graph::add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size() - 1);
}

Uses::Uses(const Graph& graph)
    : producer(graph.tensors.size(), -1), consumers(graph.tensors.size()), escapes(graph.tensors.size()) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const TensorId id : graph.nodes[index].inputs) {
      if (id != kNoTensor) consumers[id].push_back(index);
    }
    for (const TensorId id : graph.nodes[index].outputs) {
      if (id != kNoTensor) producer[id] = index;
    }
  }
  for (const TensorId id : graph.outputs) escapes[id] = true;
  for (const State& state : graph.states) escapes[state.written] = true;
}

}  // namespace carina::ir
