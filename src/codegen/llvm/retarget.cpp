// Halide has no M-profile target, so its code for 32-bit Arm is given to LLVM's back end for Helium.
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsARM.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "codegen/llvm/tools.h"

namespace carina::toolchain {
namespace {

std::unique_ptr<llvm::TargetMachine> make_machine(const llvm::Triple& triple, const char* processor) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeARMTargetInfo();
    LLVMInitializeARMTarget();
    LLVMInitializeARMTargetMC();
    LLVMInitializeARMAsmPrinter();
  });
  llvm::TargetOptions options;
  options.FloatABIType = llvm::FloatABI::Hard;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  options.FunctionSections = options.DataSections = true;
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, processor, "+mve.fp", options, llvm::Reloc::Static));
}

}  // namespace

Bytes retarget(ByteSpan bitcode, const char* processor) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = take(llvm::parseBitcodeFile(buffer_of(bitcode), context));
  const llvm::Triple triple("thumbv8.1m.main-none-eabihf");
  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(triple, processor);
  module->setTargetTriple(triple);
  module->setDataLayout(machine->createDataLayout());
  for (llvm::Function& function : *module) {
    // These name a Cortex-A9, and would silently win over the target machine.
    for (const char* attribute : {"target-cpu", "target-features", "tune-cpu"})
      function.removeFnAttr(attribute);
  }
  // Halide has optimised the module. A second pipeline would unroll the dot products and lose vmladava.
  llvm::SmallVector<char> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile);
  passes.run(*module);
  return {object.begin(), object.end()};
}

}  // namespace carina::toolchain
