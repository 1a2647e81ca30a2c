find_path(GEMMLOWP_INCLUDE_DIR gemmlowp/fixedpoint/fixedpoint.h REQUIRED)

carina_library(passes PUBLIC carina_ir PRIVATE carina_shape)
target_include_directories(carina_passes SYSTEM PRIVATE ${GEMMLOWP_INCLUDE_DIR})
