# The package is assembled in the build folder's python/, which PYTHONPATH can name.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
carina_find_python_package(NANOBIND_ROOT nanobind)
find_package(nanobind CONFIG REQUIRED PATHS ${NANOBIND_ROOT}/cmake NO_DEFAULT_PATH)

set(package ${PROJECT_BINARY_DIR}/python/carina)
nanobind_add_module(carina_python NB_SUPPRESS_WARNINGS module.cpp)
target_link_libraries(carina_python PRIVATE carina_driver)
set_target_properties(carina_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB sources CONFIGURE_DEPENDS carina/*.*)
file(MAKE_DIRECTORY ${package})
foreach(source ${sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
