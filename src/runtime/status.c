#include "carina_runtime.h"

const char* carina_status_text(carina_status status) {
  switch (status) {
    case CARINA_OK: return "no error";
    case CARINA_NOT_A_PACKAGE: return "not a Carina package";
    case CARINA_TOO_NEW: return "the package needs a newer version of Carina";
    case CARINA_TRUNCATED: return "the package is truncated";
    case CARINA_BAD_CHECKSUM: return "the package is corrupt: its checksum does not match";
    case CARINA_MALFORMED: return "the package is malformed: a record is out of range";
    case CARINA_MISALIGNED: return "a package or an arena is not 16-byte aligned";
    case CARINA_ARENA_TOO_SMALL: return "the arena or the fast memory is too small";
    case CARINA_NO_SUCH_PROFILE: return "the package has no such profile";
    case CARINA_NO_DRIVER: return "the package needs an NPU driver";
    case CARINA_NO_KERNELS: return "the package's kernels are not loaded";
    case CARINA_NPU_FAILED: return "the NPU's driver reported an error";
    case CARINA_STOPPED: return "the hook stopped the run";
    case CARINA_WRONG_HOST: return "the package's kernels are for another processor";
    case CARINA_LOAD_FAILED: return "the system could not load the package's kernels";
    case CARINA_SELF_TEST_FAILED: return "the self-test's output differs from the expected one";
  }
  return "unknown status";
}
