// Halide cannot name Helium's instructions, and the optimiser would take their definitions apart. So kernels
// call functions of 128-bit integers in their place, which become the instructions here.
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsARM.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/tools.h"

namespace carina::toolchain {
namespace {

// Cast where it is defined: 128-bit integers would pass between blocks in scalar registers.
llvm::Value* as_vector(llvm::Value* value, llvm::Type* vector) {
  llvm::IRBuilder<> builder(value->getContext());
  if (auto* definition = llvm::dyn_cast<llvm::Instruction>(value)) {
    builder.SetInsertPoint(*definition->getInsertionPointAfterDef());
  }
  // Loops get the addressing modes of a vector load only if it is one.
  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(value)) {
    llvm::Value* loaded = builder.CreateAlignedLoad(vector, load->getPointerOperand(), load->getAlign());
    load->replaceAllUsesWith(builder.CreateBitCast(loaded, load->getType()));
    load->eraseFromParent();
    return loaded;
  }
  return builder.CreateBitCast(value, vector);
}

// A call's arguments go between the intrinsic's `before` and `after`, which are constants.
struct Instruction {
  const char* name;
  llvm::Intrinsic::ID intrinsic;
  int element_bits;
  std::vector<int> before, after;
};

void replace_calls(llvm::Module& module, const Instruction& instruction) {
  llvm::Function* marker = module.getFunction(instruction.name);
  if (marker == nullptr) return;
  for (llvm::User* user : llvm::make_early_inc_range(marker->users())) {
    auto* call = llvm::cast<llvm::CallInst>(user);
    llvm::IRBuilder<> builder(call);
    llvm::Type* vector = llvm::FixedVectorType::get(builder.getIntNTy(instruction.element_bits),
                                                    128 / instruction.element_bits);
    llvm::SmallVector<llvm::Value*> arguments;
    for (const int flag : instruction.before) arguments.push_back(builder.getInt32(flag));
    for (llvm::Value* argument : call->args()) {
      arguments.push_back(argument->getType()->isIntegerTy(128) ? as_vector(argument, vector) : argument);
    }
    for (const int flag : instruction.after) arguments.push_back(builder.getInt32(flag));
    llvm::Type* result = call->getType()->isIntegerTy(128) ? vector : call->getType();
    call->replaceAllUsesWith(builder.CreateBitCast(
        builder.CreateIntrinsic(result, instruction.intrinsic, arguments), call->getType()));
    call->eraseFromParent();
  }
  marker->eraseFromParent();
}

}  // namespace

void select_helium_instructions(llvm::Module& module) {
  const std::vector<int> signed_sum = {/*unsigned=*/0, /*subtract=*/0, /*exchange=*/0};
  const Instruction instructions[] = {
      {kHeliumDotProduct8, llvm::Intrinsic::arm_mve_vmldava, 8, signed_sum},
      {kHeliumDotProduct16, llvm::Intrinsic::arm_mve_vmldava, 16, signed_sum},
      {kHeliumDoublingHighProduct, llvm::Intrinsic::arm_mve_vqrdmulh, 32},
      {kHeliumRoundingShiftLeft,
       llvm::Intrinsic::arm_mve_vshl_vector,
       32,
       {},
       {/*saturating=*/0, /*rounding=*/1, /*unsigned=*/0}},
  };
  for (const Instruction& instruction : instructions) replace_calls(module, instruction);
}

}  // namespace carina::toolchain
