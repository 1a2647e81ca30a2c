carina_library(runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(carina_runtime PRIVATE _GNU_SOURCE)
