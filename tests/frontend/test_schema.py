"""Checks our TFLite schema against the code that was generated from the original."""

import importlib
import inspect
import re
import subprocess
import sys

import pytest

from bench.common import ROOT

# What the format gained after the release of the tflite package that is pinned.
NEWER = {
    "STABLEHLO_CASE",
    "StablehloCaseOptions",
    "INT2",
    "UINT4",
    "FLOAT8_E4M3FN",
    "FLOAT8_E5M2",
    "ExternalBuffer",
}
# Stands for the tables that we only skip.
OPAQUE = {"Opaque"}


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """The modules that flatc generates from our schema, by name."""
    folder = tmp_path_factory.mktemp("schema")
    schema = ROOT / "src/frontend/tflite/schema.fbs"
    subprocess.run(["flatc", "--python", "--gen-all", "-o", folder, schema], check=True)
    sources = {path.stem: path.read_text() for path in (folder / "carina/tflite").glob("[A-Z]*.py")}
    assert len(sources) > 90
    return {name: source for name, source in sources.items() if name not in NEWER | OPAQUE}


def original(name):
    importlib.import_module(f"tflite.{name}")
    return inspect.getsource(sys.modules[f"tflite.{name}"])


def enum_values(source):
    return set(re.findall(r"^    (\w+) = (\d+)$", source, re.MULTILINE))


def fields(name, source):
    """Each field's name with its kind, slot and default, and each vector's with its element size."""
    slots = re.findall(
        rf"def {name}Add(\w+)\(.*?builder\.Prepend(\w+)Slot\((\d+), .*?([-.\d]+)\)$", source, re.M | re.S
    )
    vectors = re.findall(rf"def {name}Start(\w+)Vector\(.*?StartVector\((\d+),", source, re.S)
    return {field for field in [*slots, *vectors] if field[0] not in NEWER}


def test_names_numbers_and_defaults_are_the_formats(ours):
    for name, source in ours.items():
        mine = {value for value in enum_values(source) if value[0] not in NEWER} | fields(name, source)
        theirs = enum_values(original(name)) | fields(name, original(name))
        assert mine, name
        assert mine <= theirs, name
        if name.endswith("Options") and name != "BuiltinOptions" or name == "BuiltinOperator":
            assert mine == theirs, name


def test_no_table_with_options_is_missing(ours):
    for union in ("BuiltinOptions", "BuiltinOptions2"):
        members = {name for name, number in enum_values(original(union)) if number != "0"}
        expected = {name for name in members if fields(name, original(name))}
        assert expected <= {name for name, _ in enum_values(ours[union])}
