find_package(nlohmann_json REQUIRED)
carina_library(shape PUBLIC carina_ir PRIVATE nlohmann_json::nlohmann_json)
