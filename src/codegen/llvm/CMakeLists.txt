add_library(carina_llvm MODULE link.cpp retarget.cpp)
target_include_directories(carina_llvm PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(carina_llvm PRIVATE -O1)
target_link_libraries(carina_llvm PRIVATE carina_support
  ${LLVM_ROOT}/lib/liblldELF.a ${LLVM_ROOT}/lib/liblldCommon.a LLVM::LLVM z zstd)
# Kept private, LLD's symbols need no lookup when the module is loaded.
target_link_options(carina_llvm PRIVATE -Wl,--exclude-libs,ALL -Wl,--gc-sections)
