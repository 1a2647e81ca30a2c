carina_library(ir PUBLIC carina_support)
