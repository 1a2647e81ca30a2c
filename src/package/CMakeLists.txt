carina_library(package PUBLIC carina_ir carina_runtime)
