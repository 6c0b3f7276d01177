import errno
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.records import part_numbers
from edgeinspect.records.part_numbers import PartNumbers
from tests.records.made_parts import recording


def test_a_clean_restart_skips_no_number(tmp_path):
    for expected in ([1, 2], [3, 4]):
        with recording(tmp_path, pictures_gb=0) as station:
            assert [station.give("accept").part for _ in range(2)] == expected


def test_numbers_go_on_from_the_journal_if_their_file_is_lost(tmp_path):
    with recording(tmp_path, pictures_gb=0) as station:
        station.give("accept")
    (tmp_path / "part-numbers").write_text("torn")
    with pytest.raises(EdgeInspectError, match="Delete it"):
        PartNumbers(tmp_path)
    (tmp_path / "part-numbers").unlink()
    with recording(tmp_path, pictures_gb=0) as station:
        assert station.give("accept").part == 2


STEPS = st.tuples(st.integers(0, 1), st.sampled_from(["take", "renew", "crash", "stop"]), st.booleans())


@given(st.lists(STEPS, max_size=40))
def test_no_number_repeats_whatever_two_stations_and_the_disk_do(steps):
    write, disk_full = os.pwrite, False

    def pwrite(*args):
        if disk_full:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(*args)

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(part_numbers, SMALLEST_LEASE=4, LEASE_FOR_S=0),
        patch.multiple(os, pwrite=pwrite, fsync=lambda _: None),
    ):
        stations, taken = [PartNumbers(Path(folder)) for _ in range(2)], []
        for index, step, disk_full in steps:  # noqa: B007
            if step == "renew":
                stations[index].renew()
            elif step == "stop":
                with suppress(OSError):
                    stations[index].give_back()
            if step in ("crash", "stop"):
                stations[index] = PartNumbers(Path(folder))
            taken += [stations[index].take() for _ in range(3)]
    assert len(set(taken)) == len(taken)
    assert all(0 < number < 2**53 for number in taken)
