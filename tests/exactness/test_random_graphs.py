import pytest

from tests.exactness.random_graphs import check_seed


@pytest.mark.parametrize("first", range(0, 330, 33))
def test_npu_and_cpu_equal_the_oracle(first, tmp_path):
    for seed in range(first, first + 33):
        check_seed(seed, tmp_path, on_cpu=seed % 10 == 0)
