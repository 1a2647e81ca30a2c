"""Streams for the simulator that Carina's compiler had no part in."""

from bench.common import VELA, call

SYSTEMS = {
    "u55": ("Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "u65": ("Ethos_U65_High_End", "Dedicated_Sram"),
    "u85": ("Ethos_U85_SYS_DRAM_Mid", "Dedicated_Sram"),
}


def compile_with_vela(content, accelerator, folder, *options):
    """The path of Vela's output for a .tflite model's bytes."""
    model = folder / "model.tflite"
    model.write_bytes(content)
    system, mode = SYSTEMS[accelerator.split("-")[1]]
    target = ["--accelerator-config", accelerator, "--system-config", system, "--memory-mode", mode]
    call(VELA, model, *target, "--config", "Arm/vela.ini", "--output-dir", folder, *options)
    return folder / "model_vela.tflite"
