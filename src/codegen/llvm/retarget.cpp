// Halide has no M-profile target, so its code for 32-bit Arm is given to LLVM's back end for Helium.
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "codegen/llvm/tools.h"

namespace carina::toolchain {
namespace {

std::unique_ptr<llvm::TargetMachine> make_machine(const llvm::Triple& triple, const char* cortex_m) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });
  llvm::TargetOptions options;
  options.FloatABIType = llvm::FloatABI::Hard;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  options.FunctionSections = options.DataSections = true;
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (cortex_m == nullptr) {
    return std::unique_ptr<llvm::TargetMachine>(
        target->createTargetMachine(triple, "", "", options, llvm::Reloc::PIC_));
  }
  options.EmitStackSizeSection = true;
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(triple, cortex_m, "+mve.fp", options, llvm::Reloc::Static));
}

void prepare_for_firmware(llvm::Module& module) {
  module.setTargetTriple(llvm::Triple("thumbv8.1m.main-none-eabihf"));
  // They would state sizes of enums and wchar_t, which GNU ld holds against the firmware's own.
  if (llvm::NamedMDNode* flags = module.getModuleFlagsMetadata()) module.eraseNamedMetadata(flags);
  for (llvm::Function& function : module) {
    // Halide's name a Cortex-A9, and would silently win over the target machine.
    for (const char* attribute : {"target-cpu", "target-features", "tune-cpu"})
      function.removeFnAttr(attribute);
    function.setDoesNotThrow();  // or the firmware has to link an unwinder
  }
}

}  // namespace

Bytes emit_object(llvm::Module& module, const char* cortex_m) {
  if (cortex_m != nullptr) prepare_for_firmware(module);
  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(module.getTargetTriple(), cortex_m);
  module.setDataLayout(machine->createDataLayout());
  llvm::SmallVector<char> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile);
  passes.run(module);
  return {object.begin(), object.end()};
}

Bytes retarget(ByteSpan bitcode, const char* processor) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = take(llvm::parseBitcodeFile(buffer_of(bitcode), context));
  // Halide has optimised the module. A second pipeline would unroll the dot products and lose vmladava.
  select_helium_instructions(*module);
  return emit_object(*module, processor);
}

}  // namespace carina::toolchain
