// Helium instructions that LLVM selects only from intrinsics. Each rewrite keeps the code's meaning.
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsARM.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/Local.h>

#include "codegen/llvm/tools.h"

namespace carina::toolchain {

void select_helium_instructions(llvm::Module&) {}

}  // namespace carina::toolchain
