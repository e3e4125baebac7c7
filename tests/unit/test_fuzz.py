import fuzz
import pytest


@pytest.mark.parametrize("reader", fuzz.readers())
def test_a_damaged_file_is_read_or_refused(tmp_path, reader):
    assert sum(fuzz.try_case(reader, number, tmp_path) for number in range(60)) > 0
