# The Makefile builds the firmware. These are its two programs for this machine.
add_executable(remote_npu_server remote_npu_server.c)
target_link_libraries(remote_npu_server PRIVATE ethosu_driver)

# The firmware's own main, with the simulator in the place of Arm's driver.
find_package(Carina REQUIRED)
carina_add_model(model ../digits/digits.tflite OPTIONS --accelerator-config ethos-u55-128 --host native --self-test)
add_executable(firmware_on_host main.c linux.c)
target_compile_definitions(firmware_on_host PRIVATE WITH_SIMULATOR)
target_link_libraries(firmware_on_host PRIVATE model ethosu_driver)
add_test(NAME firmware_on_host COMMAND firmware_on_host)

# Built here too, so that the linter knows how.
add_library(remote_npu_client OBJECT remote_npu_client.c)
target_link_libraries(remote_npu_client PRIVATE ethosu_driver)
