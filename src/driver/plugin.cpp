#include "driver/plugin.h"

#include <dlfcn.h>

#include "driver/custom_operator.h"

namespace carina::driver {

// Only plugins use it, so nothing else would bring it out of the static library.
[[gnu::used]] static constexpr auto kPluginInterface = &set_expansion;

void load_plugin(const std::string& path) {
  // A plugin calls Carina's functions. Where those are in a library, such as the Python module, it was
  // loaded with its symbols private.
  if (Dl_info self; dladdr(reinterpret_cast<void*>(&load_plugin), &self) != 0) {
    dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  }
  // Without a slash, dlopen would search the system's folders.
  const std::string file = path.find('/') == path.npos ? "./" + path : path;
  if (dlopen(file.c_str(), RTLD_NOW) == nullptr) refuse("cannot load the plugin {}", dlerror());
}

}  // namespace carina::driver
