find_library(PROTOBUF_LITE_LIBRARY protobuf-lite REQUIRED)
find_program(FLATC flatc REQUIRED)
find_program(PROTOC protoc REQUIRED)
carina_find_python_package(ONNX_ROOT onnx)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
set(schemas ${CMAKE_CURRENT_SOURCE_DIR}/tflite/schema.fbs ${CMAKE_CURRENT_SOURCE_DIR}/tflite/options.fbs)
add_custom_command(
  OUTPUT ${generated}/schema_generated.h ${generated}/options_generated.h ${generated}/schema_bfbs_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --bfbs-gen-embed -o ${generated} ${schemas}
  DEPENDS ${schemas})
add_custom_command(
  OUTPUT ${generated}/onnx.pb.h ${generated}/onnx.pb.cc
  COMMAND ${PROTOC} --cpp_out=lite:${generated} --proto_path=${ONNX_ROOT} onnx.proto
  DEPENDS ${ONNX_ROOT}/onnx.proto)

carina_library(frontend PUBLIC carina_ir PRIVATE flatbuffers ${PROTOBUF_LITE_LIBRARY})
target_sources(carina_frontend PRIVATE ${generated}/schema_generated.h ${generated}/onnx.pb.cc)
target_include_directories(carina_frontend SYSTEM PRIVATE ${generated})
