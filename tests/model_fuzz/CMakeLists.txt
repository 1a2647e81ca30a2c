# Compiles the libraries that read models once more, with sanitizers. `./dev fuzz` builds and runs it.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

add_library(sanitized_readers OBJECT EXCLUDE_FROM_ALL ../shape/rule_rows.cpp)
foreach(library carina_support carina_ir carina_frontend carina_shape)
  get_target_property(sources ${library} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/shape/report.cpp$|\\.h$")
  target_sources(sanitized_readers PRIVATE ${sources})
endforeach()
add_dependencies(sanitized_readers carina_frontend) # for its generated files
set_target_properties(sanitized_readers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(sanitized_readers PUBLIC -O0 -gline-tables-only -D_GLIBCXX_ASSERTIONS ${sanitizers})
target_include_directories(sanitized_readers PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_include_directories(sanitized_readers SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/frontend/generated)

add_executable(fuzz_models EXCLUDE_FROM_ALL fuzz_models.cpp)
target_link_libraries(fuzz_models PRIVATE sanitized_readers fmt::fmt flatbuffers ${PROTOBUF_LITE_LIBRARY})
target_link_options(fuzz_models PRIVATE ${sanitizers})
carina_find_python_package(ONNX_ROOT onnx)
target_compile_definitions(fuzz_models PRIVATE NODE_TESTS="${ONNX_ROOT}/backend/test/data/node")
