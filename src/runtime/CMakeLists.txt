add_library(carina_runtime STATIC executor.c reader.c status.c hosted/loader.c hosted/thread_pool.c)
target_include_directories(carina_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_link_libraries(carina_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(carina_runtime PRIVATE _GNU_SOURCE)
