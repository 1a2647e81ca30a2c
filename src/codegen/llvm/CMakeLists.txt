# The runtime of a model's static library, as bitcode for each processor.
set(runtime ${PROJECT_SOURCE_DIR}/src/runtime)
file(GLOB runtime_sources ${runtime}/*.[ch] ${runtime}/firmware/*.c)
set(flags_x86_64 --target=x86_64-linux-gnu -fPIC)
set(flags_aarch64 --target=aarch64-linux-gnu -fPIC)
set(flags_cortex_m --target=thumbv8.1m.main-none-eabihf -mcpu=cortex-m55)
foreach(processor x86_64 aarch64 cortex_m)
  add_custom_command(OUTPUT ${processor}.bc DEPENDS ${runtime_sources}
    COMMAND ${LLVM_ROOT}/bin/clang ${flags_${processor}} -Oz -ffreestanding -Wall -Wextra -Werror
            -emit-llvm -c ${runtime}/firmware/library.c -o ${processor}.bc)
  list(APPEND bitcode ${CMAKE_CURRENT_BINARY_DIR}/${processor}.bc)
endforeach()
set_source_files_properties(runtime_bitcode.cpp PROPERTIES
  OBJECT_DEPENDS "${bitcode}" COMPILE_DEFINITIONS BITCODE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

add_library(carina_llvm MODULE archive.cpp helium.cpp link.cpp retarget.cpp runtime_bitcode.cpp)
target_include_directories(carina_llvm PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(carina_llvm PRIVATE -O1)
target_link_libraries(carina_llvm PRIVATE carina_support
  ${LLVM_ROOT}/lib/liblldELF.a ${LLVM_ROOT}/lib/liblldCommon.a LLVM::LLVM z zstd)
# Kept private, LLD's symbols need no lookup when the module is loaded.
target_link_options(carina_llvm PRIVATE -Wl,--exclude-libs,ALL -Wl,--gc-sections)
