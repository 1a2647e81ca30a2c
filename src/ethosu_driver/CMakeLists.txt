# Shared, so that a C program needs only -lethosu_driver and ethosu_driver.h.
add_library(ethosu_driver SHARED ethosu_driver.cpp)
target_include_directories(ethosu_driver PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ethosu_driver PRIVATE carina_simulator)
target_link_options(ethosu_driver PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(ethosu_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
