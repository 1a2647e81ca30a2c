add_executable(weight_probe probe.cpp)
target_link_libraries(weight_probe PRIVATE carina_npu)
