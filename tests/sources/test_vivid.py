"""Webcams against a real V4L2 driver: Linux's `vivid`, in Debian's kernel under QEMU.

The guest has no network. It sees this machine's files read-only, and runs this same file with this same Python.
"""

import platform
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from edgeinspect.config.camera import CameraConfig
from edgeinspect.sources.camera import open_camera
from edgeinspect.sources.live.webcam import list_webcams
from tests.deploy.board import PROJECT, pack
from tests.sources.test_camera_contract import TIMEOUT_S, CameraContract, Device

CACHE = Path.home() / ".cache/edgeinspect-tests/vivid-1"
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "vivid")
BLACK, WHITE = 5, 6
"""These are two of the driver's test patterns."""
MARK = "edgeinspect.vivid_guest"
IN_GUEST = MARK in Path("/proc/cmdline").read_text()
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mkdir /host
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc; mount -t sysfs sys /host/sys; mount -t devtmpfs dev /host/dev
mount -t tmpfs run /host/run; mkdir /host/dev/shm; mount -t tmpfs shm /host/dev/shm
export NO_COLOR=1 TMPDIR=/run HOME=/run PATH=/usr/bin:/bin PYTHONPATH={PROJECT} PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
chroot /host sh -c 'cd {PROJECT}; {sys.executable} -m pytest -v --tb=short -p no:cacheprovider -p timeout {__file__}'
echo "EXIT $?"
poweroff -f
"""
pytestmark = [] if IN_GUEST else pytest.mark.slow


def download_system(scratch):
    def output(*command):
        return subprocess.run(command, cwd=scratch, check=True, capture_output=True, text=True).stdout

    kernel = output("apt-cache", "depends", "linux-image-amd64").partition("Depends:")[2].split()[0]
    output("apt-get", "download", kernel, "busybox-static")
    for package in scratch.glob("*.deb"):
        output("dpkg-deb", "--extract", package, "debian")
    debian, disk, version = scratch / "debian", scratch / "disk", kernel.removeprefix("linux-image-")
    output("depmod", "--basedir", debian, version)
    needed = output("modprobe", "--dirname", debian, "--set-version", version, "--show-depends", "--all", *MODULES)
    for folder in ("modules", "bin"):
        (disk / folder).mkdir(parents=True)
    for number, module in enumerate(dict.fromkeys(word for word in needed.split() if word.endswith(".ko"))):
        shutil.copy(module, disk / f"modules/{number:02}.ko")
    shutil.copy(next(debian.glob("**/bin/busybox")), disk / "bin")
    pack(disk, scratch / "system.cpio")
    CACHE.mkdir(parents=True, exist_ok=True)
    shutil.copy(debian / f"boot/vmlinuz-{version}", CACHE / "kernel")
    shutil.move(scratch / "system.cpio", CACHE / "system.cpio")


def set_controls(**controls):
    pairs = ",".join(f"{name}={value}" for name, value in controls.items())
    subprocess.run(["v4l2-ctl", "--device", list_webcams()[0].device, "--set-ctrl", pairs], check=True)


def show(level):
    """Shifts the brightness of a black or a white picture."""
    pattern, shift = (WHITE, level - 255) if level > 127 else (BLACK, level)
    set_controls(osd_text_mode=2, test_pattern=pattern, brightness=128 + round(shift * 219 / 255))


@contextmanager
def disconnected(_camera):
    """The driver comes back once its last user has closed it."""
    set_controls(disconnect=1)
    yield


if IN_GUEST:

    class TestVivid(CameraContract):
        @pytest.fixture
        def device(self):
            settings = {"device": "webcam0", "resolution": "320x180"}
            return Device(settings, "/dev/video99", disconnected, show, None, ("free", "software"))

    @pytest.mark.parametrize("name", ["YUYV", "NV12", "Mono8"])
    def test_each_format_arrives_as_it_is_with_the_settings_applied(name):
        show(200)
        settings = {"pixel_format": name, "resolution": "320x180", "rate_hz": 10, "features": {"Saturation": 100}}
        with closing(open_camera(CameraConfig(device="/dev/video0", **settings))) as camera:
            camera.start()
            picture = camera.grab(TIMEOUT_S).picture
        assert (picture.pixel_format.name, picture.size) == (name, (320, 180))
        assert picture.to_bgr().mean() == pytest.approx(200, abs=20)

    def test_only_the_capture_device_is_listed():
        assert len(list(Path("/dev").glob("video*"))) > 1
        assert [(camera.device, camera.model) for camera in list_webcams()] == [("/dev/video0", "vivid")]

else:

    @pytest.mark.timeout(1800)
    def test_a_webcam_passes_the_camera_contract_on_vivid(tmp_path):
        if platform.machine() != "x86_64" or not all(map(shutil.which, ("qemu-system-x86_64", "v4l2-ctl", "depmod"))):
            pytest.skip("needs x86-64 Debian with qemu-system-x86, v4l-utils, kmod and cpio")
        if not (CACHE / "system.cpio").exists():
            download_system(tmp_path)
        disk, init = Path(shutil.copy(CACHE / "system.cpio", tmp_path / "disk.cpio")), tmp_path / "start/init"
        init.parent.mkdir()
        init.write_text(INIT)
        init.chmod(0o755)
        pack(init.parent, disk)
        machine = ["-accel", "tcg", "-cpu", "max", "-m", "1500M", "-nic", "none", "-nographic", "-no-reboot"]
        files = ["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"]
        boot = ["-kernel", CACHE / "kernel", "-initrd", disk, "-append", f"console=ttyS0 quiet panic=-1 {MARK}=1"]
        command = ["qemu-system-x86_64", *machine, *files, *boot]
        with (console := tmp_path / "console.txt").open("wb") as file:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=file, check=True)
        print(text := console.read_text(errors="replace"))
        assert "EXIT 0" in text and " passed" in text
