// Machine code from bitcode, for processors that Halide cannot name.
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

std::unique_ptr<llvm::TargetMachine> make_machine(const llvm::Triple& triple, const char* processor) {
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
  const bool is_cortex_m = triple.isThumb();
  options.EmitStackSizeSection = is_cortex_m;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, processor != nullptr ? processor : "", is_cortex_m ? "+mve.fp" : "",
                                options, is_cortex_m ? llvm::Reloc::Static : llvm::Reloc::PIC_));
}

void prepare_for_firmware(llvm::Module& module) {
  // With all four parts. Given three, LLVM misses "eabihf" and passes floats to its helpers in the wrong
  // registers.
  module.setTargetTriple(llvm::Triple("thumbv8.1m.main-unknown-none-eabihf"));
  // They would state sizes of enums and wchar_t, which GNU ld holds against the firmware's own.
  if (llvm::NamedMDNode* flags = module.getModuleFlagsMetadata()) module.eraseNamedMetadata(flags);
  for (llvm::Function& function : module) function.setDoesNotThrow();  // or the firmware links an unwinder
}

}  // namespace

Bytes emit_object(llvm::Module& module, const char* processor) {
  if (module.getTargetTriple().isArch32Bit()) prepare_for_firmware(module);
  for (llvm::Function& function : module) {
    // These would silently win over the target machine.
    for (const char* attribute : {"target-cpu", "target-features", "tune-cpu"})
      function.removeFnAttr(attribute);
  }
  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(module.getTargetTriple(), processor);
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

  select_helium_instructions(*module);
  return emit_object(*module, processor);
}

}  // namespace carina::toolchain
