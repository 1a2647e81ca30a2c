#pragma once

#include <functional>
#include <string>

#include "support/bytes.h"

// Compiled code, kept between compilations in $CARINA_CACHE_DIR, or else in carina/ of the user's cache
// folder. Any number of processes can share it. It is only a shortcut: a damaged or unwritable cache changes
// no result.
namespace carina::cpu {

// 32 hexadecimal digits, which also depend on the code generator.
std::string cache_key(std::string_view description);

Bytes cached(const std::string& key, const std::function<Bytes()>& make);

}  // namespace carina::cpu
