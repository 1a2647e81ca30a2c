#pragma once

#include <string>

namespace carina::driver {

// Runs the code of a library of custom operators, which registers them. It stays loaded. The program must
// export Carina's symbols (CMake's ENABLE_EXPORTS), and nothing may be compiling meanwhile.
void load_plugin(const std::string& path);

}  // namespace carina::driver
