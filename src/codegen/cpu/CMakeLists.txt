carina_library(cpu PUBLIC carina_ir carina_package)
