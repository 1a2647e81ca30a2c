carina_library(npu PUBLIC carina_ir carina_isa PRIVATE Halide::Halide)
