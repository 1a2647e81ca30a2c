#include "driver/custom_operator.h"

namespace carina::driver {

CustomOperator::CustomOperator(std::string_view name, std::string_view domain, std::string_view signature,
                               std::string_view attributes)
    : name(name), domains{domain.empty() ? ir::kOnnxDomain : domain, ir::kTfliteCustomDomain} {
  for (const std::string_view each : domains) {
    shape::Rule& rule = shape::custom_rule(each, name);
    rule.signature = signature;
    // TFLite's options are free in form.
    rule.attributes = each == ir::kTfliteCustomDomain ? "*" : attributes;
  }
}

bool set_verifier(const CustomOperator& op, shape::RuleFunction verify) {
  for (const std::string_view domain : op.domains) shape::custom_rule(domain, op.name).verify = verify;
  return true;
}

bool set_shape_rule(const CustomOperator& op, shape::RuleFunction infer) {
  for (const std::string_view domain : op.domains) shape::custom_rule(domain, op.name).infer = infer;
  return true;
}

bool set_expansion(const CustomOperator& op, passes::Results (*expand)(const passes::Op&)) {
  for (const std::string_view domain : op.domains)
    passes::register_expansion({std::string(domain), std::string(op.name), expand});
  return true;
}

}  // namespace carina::driver
