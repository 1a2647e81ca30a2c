# A project of its own: cmake -S examples/host -B host -DCMAKE_PREFIX_PATH=<where Carina is installed>
cmake_minimum_required(VERSION 3.20)
project(CarinaHostExample C CXX)
find_package(Carina REQUIRED)

# The library that firmware would link, with the simulator in the place of Arm's driver.
carina_add_model(digits ../digits/digits.tflite OPTIONS --accelerator-config ethos-u55-128 --host native --self-test)
add_executable(classify_digit classify_digit.c)
target_link_libraries(classify_digit digits Carina::ethosu_driver)

# The compiler as a C++ library.
add_executable(compare_npus compare_npus.cpp)
target_link_libraries(compare_npus Carina::compiler)
