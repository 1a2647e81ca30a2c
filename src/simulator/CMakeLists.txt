find_package(nlohmann_json REQUIRED)
carina_library(simulator PUBLIC carina_isa PRIVATE nlohmann_json::nlohmann_json)

# The inner loops again for one more instruction set, among which dispatch.cpp chooses at run time.
function(carina_simulator_kernels name)
  add_library(carina_simulator_${name} OBJECT execute/kernels.cpp)
  target_include_directories(carina_simulator_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(carina_simulator_${name} PRIVATE CARINA_KERNELS=k${name}Kernels CARINA_KERNELS_NAME="${name}")
  target_compile_options(carina_simulator_${name} PRIVATE ${ARGN})
  target_sources(carina_simulator PRIVATE $<TARGET_OBJECTS:carina_simulator_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  carina_simulator_kernels(Avx2 -mavx2)
  carina_simulator_kernels(Avx512 -mavx512bw -mavx512dq -mavx512vl)
endif()
