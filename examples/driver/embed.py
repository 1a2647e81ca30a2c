"""Turns a model in the raw .npz format, from Carina or Vela, into a C header: embed.py MODEL.npz OUT.h"""

import sys
from pathlib import Path

import numpy as np


def header(model: np.lib.npyio.NpzFile) -> str:
    lines = ["#include <stdint.h>"]
    for name, key in (("kPayload", "cmd_data"), ("kConstants", "weight_data")):
        lines.append(
            f"static const _Alignas(16) uint8_t {name}[] = {{{','.join(map(str, model[key].tobytes()))}}};"
        )
    lines.append(f"#define ARENA_BYTES {np.prod(model['scratch_shape'])}")
    for role in ("input", "output"):
        lines.append(f"#define {role.upper()}_OFFSET {model[f'{role}_offset'][0]}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(header(np.load(sys.argv[1])))
