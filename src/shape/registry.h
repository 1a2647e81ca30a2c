#pragma once

#include "shape/op.h"

namespace carina::shape {

using RuleFunction = void (*)(Op&);

// One row of the registry. It applies from version `since` until the next row for the same operator.
struct Rule {
  std::string_view domain;
  std::string_view operators;  // one or more names, separated by spaces
  int since = 1;
  std::string_view signature, attributes;  // see shape/signature.h
  RuleFunction infer = nullptr;
  RuleFunction verify = nullptr;  // runs first
};

// The rules for a node in the order in which they are tried: a custom one, then Carina's own.
std::vector<const Rule*> find_rules(const ir::Node& node);

// The row of a custom operator, made on first use. The names must outlive all inference.
Rule& custom_rule(std::string_view domain, std::string_view op);

// Every operator that has a rule of Carina's own, as "domain.name".
std::vector<std::string> builtin_operators();

}  // namespace carina::shape
