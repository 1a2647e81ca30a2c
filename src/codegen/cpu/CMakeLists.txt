pkg_check_modules(libxxhash REQUIRED IMPORTED_TARGET libxxhash)

carina_library(cpu PUBLIC carina_ir carina_package PRIVATE Halide::Halide PkgConfig::libxxhash ${CMAKE_DL_LIBS})

# These files only build expressions, and Halide.h makes them slow to optimise.
file(GLOB kernel_sources kernels/*.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS -O1)

# A kernel's description names its algorithm and schedule. Whatever else shapes its code is in these files.
set(generator kernels/generate.cpp machine.cpp ../llvm/helium.cpp ../llvm/retarget.cpp ../llvm/link.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator})
file(STRINGS ${PROJECT_SOURCE_DIR}/requirements.txt generator_hash REGEX "^halide==")
foreach(source ${generator})
  file(READ ${source} text)
  string(SHA1 generator_hash "${generator_hash}${text}")
endforeach()
set_source_files_properties(cache.cpp PROPERTIES COMPILE_DEFINITIONS CARINA_GENERATOR_HASH="${generator_hash}")

# libcarina_llvm.so is loaded by name, so it has to be on the run path of whatever links this library.
add_dependencies(carina_cpu carina_llvm)
target_link_directories(carina_cpu INTERFACE $<TARGET_FILE_DIR:carina_llvm>) # unlike -rpath, installing drops it
