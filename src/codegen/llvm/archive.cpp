// A model's static library.
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>
#include <llvm/ObjCopy/ConfigManager.h>
#include <llvm/ObjCopy/ObjCopy.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/LEB128.h>

#include "codegen/llvm/runtime_bitcode.h"
#include "codegen/llvm/tools.h"

namespace carina::toolchain {
namespace {

constexpr llvm::StringRef kPlaceholder = "carina_library_";

// Gives a value to one of the runtime's external arrays.
llvm::GlobalVariable* define(llvm::Module& module, const std::string& name, llvm::Constant* value) {
  llvm::GlobalVariable* declaration = module.getNamedGlobal(kPlaceholder.str() + name);
  auto* variable =
      new llvm::GlobalVariable(module, value->getType(), true, llvm::GlobalValue::InternalLinkage, value);
  variable->takeName(declaration);
  declaration->replaceAllUsesWith(variable);
  declaration->eraseFromParent();
  return variable;
}

void define_bytes(llvm::Module& module, const std::string& name, ByteSpan bytes, const char* section) {
  const llvm::ArrayRef elements(bytes.data(), bytes.size());
  llvm::GlobalVariable* variable =
      define(module, name, llvm::ConstantDataArray::get(module.getContext(), elements));
  variable->setAlignment(llvm::Align(64));
  variable->setSection(section);
}

void remove_function(llvm::Module& module, const std::string& name) {
  llvm::Function* function = module.getFunction(kPlaceholder.str() + name);
  function->replaceAllUsesWith(llvm::Constant::getNullValue(function->getType()));
  function->eraseFromParent();
}

// Exports the entry points under the prefix. The cache hooks stay weak, and all else is private or goes.
void apply_prefix(llvm::Module& module, const std::string& prefix) {
  std::vector<llvm::GlobalValue*> renamed;
  for (llvm::GlobalValue& value : module.global_values()) {
    if (value.getName().starts_with(kPlaceholder)) {
      renamed.push_back(&value);
    } else if (!value.isDeclaration() && value.hasExternalLinkage()) {
      value.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
  for (llvm::GlobalValue* value : renamed) {
    value->setName(prefix + "_" + value->getName().drop_front(kPlaceholder.size()).str());
  }
  for (llvm::Function& function : llvm::make_early_inc_range(module)) {
    if (function.hasLocalLinkage() && function.use_empty()) function.eraseFromParent();
  }
}

std::string kernel_name(const LibraryParts& parts, size_t index) {
  return fmt::format("{}_kernel_{}", parts.prefix, index);
}

Bytes make_runtime(const LibraryParts& parts) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module =
      take(llvm::parseBitcodeFile(buffer_of(runtime_bitcode(parts.host)), context));
  module->setSourceFileName(parts.prefix);
  std::vector<llvm::Constant*> kernels;
  for (size_t i = 0; i < parts.kernels.size(); ++i) {
    llvm::FunctionCallee kernel =
        module->getOrInsertFunction(kernel_name(parts, i), llvm::Type::getInt32Ty(context));
    kernels.push_back(llvm::cast<llvm::Constant>(kernel.getCallee()));
  }
  auto* table = llvm::ArrayType::get(llvm::PointerType::getUnqual(context), kernels.size());
  define(*module, "kernels", llvm::ConstantArray::get(table, kernels));
  define_bytes(*module, "package", parts.package, ".rodata.carina_constants");
  if (parts.test_data.empty()) {
    remove_function(*module, "self_test");
  } else {
    define_bytes(*module, "test_data", parts.test_data, ".rodata.carina_self_test");
  }
  if (!parts.uses_npu) remove_function(*module, "npu");
  apply_prefix(*module, parts.prefix);
  return emit_object(*module, parts.processor);
}

// The section holds pairs of a function's 32-bit address and its frame's size.
int64_t frame_bytes(const llvm::object::ObjectFile& object) {
  uint64_t largest = 0;
  for (const llvm::object::SectionRef& section : object.sections()) {
    if (take(section.getName()) != ".stack_sizes") continue;
    largest = std::max(largest, llvm::decodeULEB128(take(section.getContents()).bytes_begin() + 4));
  }
  return static_cast<int64_t>(largest);
}

Bytes with_symbol_renamed(llvm::object::ObjectFile& object, const std::string& from, const std::string& to) {
  llvm::objcopy::ConfigManager config;
  config.Common.SymbolsToRename[from] = to;
  llvm::SmallVector<char> renamed;
  llvm::raw_svector_ostream stream(renamed);
  if (llvm::Error error = llvm::objcopy::executeObjcopyOnBinary(config, object, stream)) {
    internal_error("LLVM: {}", llvm::toString(std::move(error)));
  }
  return {renamed.begin(), renamed.end()};
}

}  // namespace

Archive make_archive(const LibraryParts& parts) {
  Archive archive;
  std::vector<Object> objects = {{parts.prefix + ".o", make_runtime(parts)}};
  for (size_t i = 0; i < parts.kernels.size(); ++i) {
    const auto object = take(llvm::object::ObjectFile::createObjectFile(buffer_of(parts.kernels[i].content)));
    archive.kernel_stack_bytes = std::max(archive.kernel_stack_bytes, frame_bytes(*object));
    const std::string name = kernel_name(parts, i);
    objects.push_back({name + ".o", with_symbol_renamed(*object, parts.kernels[i].name, name)});
  }
  std::vector<llvm::NewArchiveMember> members;
  members.reserve(objects.size());
  for (const Object& object : objects) members.emplace_back(buffer_of(object.content, object.name));
  const auto file =
      take(llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NormalSymtab,
                                      llvm::object::Archive::K_GNU, /*Deterministic=*/true, /*Thin=*/false));
  archive.content.assign(file->getBufferStart(), file->getBufferEnd());
  return archive;
}

}  // namespace carina::toolchain
