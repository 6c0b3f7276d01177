import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from edgeinspect.core.errors import ModelError
from edgeinspect.teaching.backbones import fetch_all

# Set before pypylon loads. With it the product opens the emulator's transport and no other.
os.environ["PYLON_CAMEMU"] = "2"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and peer models that may lie beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the real data and peer models in ../shared")
    return SHARED


@pytest.fixture
def cli(tmp_path):
    """Runs `edgeinspect ARGS...` as a user would, in the test's own folder."""

    def run(*args, timeout=240, **options):
        command = [sys.executable, "-m", "edgeinspect", *map(str, args)]
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **{"cwd": tmp_path, **options})

    return run


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.fixture(scope="session")
def backbones():
    try:
        fetch_all()
    except ModelError as error:
        pytest.skip(f"needs the pretrained backbones: {error}")
