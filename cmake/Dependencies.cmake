find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

# Sets `variable` to the folder of an installed Python package.
function(carina_find_python_package variable package)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(REAL_PATH ${folder} folder)
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

carina_find_python_package(HALIDE_ROOT halide)
add_library(Halide::Halide SHARED IMPORTED)
set_target_properties(Halide::Halide PROPERTIES
  IMPORTED_LOCATION ${HALIDE_ROOT}/lib64/libHalide.so
  INTERFACE_INCLUDE_DIRECTORIES ${HALIDE_ROOT}/include)

# LLVM's own CMake package would bring -fno-exceptions and every tool's target with it.
set(LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM 22 and LLD are installed")
add_library(LLVM::LLVM SHARED IMPORTED)
set_target_properties(LLVM::LLVM PROPERTIES
  IMPORTED_LOCATION ${LLVM_ROOT}/lib/libLLVM.so
  INTERFACE_INCLUDE_DIRECTORIES ${LLVM_ROOT}/include)
