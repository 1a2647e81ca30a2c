find_package(benchmark REQUIRED)
add_executable(kernel_bench kernel_bench.cpp)
target_include_directories(kernel_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(kernel_bench PRIVATE carina_cpu benchmark::benchmark)
