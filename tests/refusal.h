#pragma once

#include "support/error.h"

namespace carina {

// The message with which `work` fails, if it fails in this way; otherwise a text that says what it did.
template <typename Work>
std::string message_of(ErrorKind kind, Work work) {
  try {
    work();
  } catch (const Error& error) {
    return error.kind() == kind ? error.what()
                                : fmt::format("(an error of kind {})", static_cast<int>(error.kind()));
  }
  return "(no error)";
}

}  // namespace carina
