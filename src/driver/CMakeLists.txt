pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
find_package(nlohmann_json REQUIRED)

carina_library(driver PUBLIC carina_ir carina_cpu PRIVATE PkgConfig::libzip nlohmann_json::nlohmann_json)
