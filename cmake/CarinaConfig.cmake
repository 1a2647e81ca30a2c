# find_package(Carina) gives the command Carina::carina and the function carina_add_model. Unless cross-compiling,
# it also gives the libraries Carina::runtime (C), Carina::ethosu_driver (C) and Carina::compiler (C++).
include(${CMAKE_CURRENT_LIST_DIR}/CarinaProgram.cmake)
if(NOT CMAKE_CROSSCOMPILING)
  find_package(Threads QUIET)
  find_package(fmt QUIET) # only Carina::compiler needs it
  include(${CMAKE_CURRENT_LIST_DIR}/CarinaLibraries.cmake)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/CarinaAddModel.cmake)
