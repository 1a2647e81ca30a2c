"""Holds the timing model to the published measurements."""

from statistics import median

import pytest

from bench import timing

pytestmark = pytest.mark.skipif(not timing.FOLDER.is_dir(), reason="needs CARINA_TEST_DATA")


@pytest.fixture(scope="module")
def model():
    with timing.open_model() as opened:
        yield opened


def errors(model, group, family=None):
    rows = [row for row in model.measurements if row.group == group and family in (None, row.family)]
    return [abs(model.error(row)) for row in rows]


@pytest.mark.parametrize("family", timing.FAMILIES)
def test_cycles_of_networks(model, family):
    sizes = errors(model, "network", family)
    assert median(sizes) <= 0.04
    assert max(sizes) <= 0.10


@pytest.mark.parametrize("group", timing.GROUPS[1:])
def test_cycles_of_variations(model, group):
    assert median(errors(model, group)) <= 0.05


def test_beats(model):
    assert max(model.counter_errors(timing.BEATS)) <= 0.001


def test_mac_active_cycles(model):
    assert max(model.counter_errors(["mac_active_cycles"])) <= 0.025
