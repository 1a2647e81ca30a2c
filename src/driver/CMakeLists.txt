pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
find_package(nlohmann_json REQUIRED)

carina_library(driver
  PUBLIC carina_cpu carina_frontend carina_npu carina_package carina_passes carina_shape carina_simulator
  PRIVATE PkgConfig::libzip nlohmann_json::nlohmann_json zstd)
target_compile_definitions(carina_driver PUBLIC CARINA_VERSION="${PROJECT_VERSION}")
carina_embed(carina_driver report_page.h
  kReportPage present/report.html kReportStyle present/report.css kReportScript present/report.js)
# These take long to optimise and little time to run.
set_source_files_properties(formats/metadata.cpp present/json.cpp PROPERTIES COMPILE_OPTIONS -O1)
