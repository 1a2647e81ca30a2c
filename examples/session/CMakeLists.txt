add_executable(session_example profiles.cpp)
target_link_libraries(session_example PRIVATE carina_driver)
add_test(NAME session_example COMMAND session_example)
set_tests_properties(session_example PROPERTIES
  PASS_REGULAR_EXPRESSION "data:1,1,40,80.label:1,60.mask:4,4 gives f32.1,1,40,80. of 76")
