carina_library(isa PUBLIC carina_support)
