pkg_check_modules(inih REQUIRED IMPORTED_TARGET inih)
carina_library(isa PUBLIC carina_support PRIVATE PkgConfig::inih)
