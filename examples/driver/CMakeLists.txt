# A firmware test on the PC: the model in the raw format, and the simulator in the place of Arm's driver.
set(model ${PROJECT_SOURCE_DIR}/examples/digits/digits.tflite)
add_custom_command(
  OUTPUT model.h
  COMMAND carina compile ${model} -o model.npz --accelerator-config ethos-u55-128 --json > model.json
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/embed.py model.npz model.h
  DEPENDS carina ${model} embed.py)
add_executable(firmware_test firmware_test.c model.h)
target_include_directories(firmware_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(firmware_test PRIVATE ethosu_driver)
add_test(NAME firmware_test COMMAND firmware_test)
