import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.deploy.stand_ins import Device


@pytest.fixture
def device():
    """A bare device, in a folder that the service's user can enter, which pytest's own is not."""
    if os.geteuid() or not shutil.which("systemd-sysusers"):
        pytest.skip("needs root and systemd")
    with tempfile.TemporaryDirectory(prefix="edgeinspect-device-") as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder], check=True)
        with closing(Device(Path(folder))) as device:
            yield device
        subprocess.run(["umount", folder], check=True)
