# The reader and the executor are built again, under sanitizers.
set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
carina_test(runtime carina_package xxhash)
target_sources(runtime_test PRIVATE ${PROJECT_SOURCE_DIR}/src/runtime/reader.c ${PROJECT_SOURCE_DIR}/src/runtime/executor.c)
target_compile_options(runtime_test PRIVATE $<$<COMPILE_LANGUAGE:C>:${sanitize}>)
target_link_options(runtime_test PRIVATE ${sanitize})
