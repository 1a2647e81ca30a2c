# carina_add_model(<name> <model> [DEPENDS <file>...] [OPTIONS <option of carina compile>...])
#
# Makes the library target <name>, whose header is <name>.h. It is compiled again when the model or a DEPENDS file
# changes. Relative paths start at the current source folder.
function(carina_add_model name model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "DEPENDS;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "carina_add_model: put OPTIONS before ${arg_UNPARSED_ARGUMENTS}")
  endif()
  get_filename_component(model "${model}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.model")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT "${folder}/${name}.a" "${folder}/${name}.h"
    COMMAND Carina::carina compile "${model}" -o "${folder}/${name}.a" ${arg_OPTIONS}
    DEPENDS "${model}" Carina::carina ${arg_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" VERBATIM)
  add_custom_target(${name}_compile DEPENDS "${folder}/${name}.a" "${folder}/${name}.h")
  add_library(${name} STATIC IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${folder}/${name}.a"
    INTERFACE_INCLUDE_DIRECTORIES "${folder}" INTERFACE_LINK_LIBRARIES m)
  add_dependencies(${name} ${name}_compile)
endfunction()
