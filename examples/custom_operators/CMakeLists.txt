# A plugin links nothing of Carina's: it finds that in the program which loads it.
add_library(example_operators OBJECT operators.cpp)
target_include_directories(example_operators PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(example_operators PRIVATE -O0) # Halide.h is slow to optimise
target_link_libraries(example_operators PUBLIC Halide::Halide)
add_library(example_plugin MODULE)
target_link_libraries(example_plugin PRIVATE example_operators)
