# Adds each folder directly below the given ones that has a CMakeLists.txt.
function(carina_add_subdirectories)
  foreach(parent ${ARGN})
    file(GLOB lists CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
    foreach(list ${lists})
      cmake_path(GET list PARENT_PATH folder)
      add_subdirectory(${folder})
    endforeach()
  endforeach()
endfunction()

# The library carina_<name>, from all sources below this folder. Other arguments are its link libraries.
function(carina_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.c)
  add_library(carina_${name} STATIC ${sources})
  target_include_directories(carina_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  target_link_libraries(carina_${name} ${ARGN})
endfunction()

# The GoogleTest program <name>_test, from this folder's sources. Other arguments are its link libraries.
function(carina_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name}_test PRIVATE -O0) # halves the time to build them
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# Gives `target` a header in which each pair of a constant's name and a file becomes that file's text.
function(carina_embed target header)
  set(content "#pragma once\n#include <string_view>\n")
  while(ARGN)
    list(POP_FRONT ARGN constant path)
    file(READ ${path} text)
    string(APPEND content "inline constexpr std::string_view ${constant} = R\"embedded(${text})embedded\";\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endwhile()
  file(CONFIGURE OUTPUT ${header} CONTENT "@content@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
