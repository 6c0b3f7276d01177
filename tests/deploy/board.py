"""An ARM board under QEMU: Debian's kernel and systemd, the files of deploy/, and a real GPIO chip.

Its pins are read and driven from outside, through QEMU's qtest socket.
"""

import queue
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

PROJECT = Path(__file__).parents[2]
CACHE = Path.home() / ".cache/edgeinspect-tests/board-1"
DEBIAN = "systemd,udev,python3,busybox,libstdc++6,base-files,mount,linux-image-arm64"
WHEELS = ["numpy", "opencv-python-headless", "pydantic", "pyyaml", "typer", "rich", "gpiod"]
PL061_LEVELS = 0x0903_03FC
DEPLOYED = {
    "systemd/edgeinspect.service": "etc/systemd/system/edgeinspect.service",
    "systemd/sysusers.conf": "etc/sysusers.d/edgeinspect.conf",
    "systemd/tmpfiles.conf": "etc/tmpfiles.d/edgeinspect.conf",
    "udev/70-edgeinspect.rules": "etc/udev/rules.d/70-edgeinspect.rules",
}
PROGRAMS = {
    # A service's private mounts cannot be made on the initial RAM disk itself, but can on a bind mount of it.
    "init": """#!/bin/busybox sh
/bin/busybox --install -s
mkdir /new; mount --bind / /new; cd /new; mount --move . /
exec chroot . /lib/systemd/systemd
""",
    "opt/edgeinspect/current/bin/edgeinspect": """#!/usr/bin/python3
import sys
from edgeinspect.cli.main import main
from tests.deploy import board_station
board_station.main() if sys.argv[1] == "run" else main()
""",
}
FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\n",
    "etc/group": "root:x:0:\n",
    "etc/machine-id": "1" * 32 + "\n",
    "etc/systemd/system/shell.service": """[Unit]
After=systemd-udev-settle.service
Wants=systemd-udev-settle.service
[Service]
ExecStart=/bin/sh -c 'stty -echo; echo BOOTED; while read -r line; do sh -c "$$line" </dev/null; echo "END $$?"; done'
Environment=PATH=/opt/edgeinspect/current/bin:/usr/bin:/bin:/usr/sbin:/sbin SYSTEMD_PAGER= SYSTEMD_COLORS=0 TERM=dumb
StandardInput=tty
TTYPath=/dev/ttyAMA0
# As the station has, which would otherwise keep this shell off the board's one core.
Nice=-20
""",
    # Emulation is some fifty times slower than a board.
    "etc/systemd/system/edgeinspect.service.d/slow.conf": "[Service]\nTimeoutStopSec=600\n",
}


def pack(folder, archive):
    with archive.open("ab") as file:
        subprocess.run("find . | cpio --quiet -o -H newc", shell=True, cwd=folder, stdout=file, check=True)


def download_system(scratch):
    root = scratch / "debian"
    subprocess.run(
        ["mmdebstrap", "--variant=extract", "--arch=arm64", f"--include={DEBIAN}", "bookworm", root], check=True
    )
    platforms = [f"--platform=manylinux{glibc}_aarch64" for glibc in ("2014", "_2_28", "_2_34")]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--python-version=3.11"]
    subprocess.run([*pip, *platforms, "--target", root / "usr/lib/python3/dist-packages", *WHEELS], check=True)
    if sys.version_info[:2] == (3, 11):
        subprocess.run([sys.executable, "-m", "compileall", "-qq", root / "usr/lib/python3.11"], check=False)
    CACHE.mkdir(parents=True, exist_ok=True)
    shutil.move(next(root.glob("boot/vmlinuz-*")), CACHE / "kernel")
    for unused in ("lib/modules", "usr/share/doc", "usr/share/locale", "usr/share/man"):
        shutil.rmtree(root / unused, ignore_errors=True)
    pack(root, scratch / "system.cpio")
    shutil.move(scratch / "system.cpio", CACHE / "system.cpio")


def build_disk(scratch):
    if not (CACHE / "system.cpio").exists():
        download_system(scratch)
    root = scratch / "project"
    packages = root / "usr/lib/python3/dist-packages"
    for folder in ("edgeinspect", "tests/line", "tests/deploy"):
        shutil.copytree(PROJECT / folder, packages / folder, ignore=shutil.ignore_patterns("*.onnx", "*.nb?"))
    deployed = {place: (PROJECT / "deploy" / name).read_text() for name, place in DEPLOYED.items()}
    for place, text in (FILES | PROGRAMS | deployed).items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        (root / place).write_text(text)
        (root / place).chmod(0o755 if place in PROGRAMS else 0o644)
    disk = Path(shutil.copy(CACHE / "system.cpio", scratch / "disk.cpio"))
    pack(root, disk)
    return disk


class Board:
    def __init__(self, qemu, qtest, chip):
        self.rises = []
        """The output pins, in the order in which they went high."""
        self._qemu, self._qtest, self._chip, self._replies = qemu, qtest, chip, queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()
        assert self._ask(f"irq_intercept_out {self._chip}") == ["OK"]
        self._read_until("BOOTED")

    def run(self, command, check=True):
        self._qemu.stdin.write(f"{command}\n")
        self._qemu.stdin.flush()
        *lines, end = self._read_until("END ")
        assert not check or end == "END 0", "\n".join([command, *lines, end])
        return "\n".join(lines)

    def high_pins(self):
        time.sleep(0.05)  # Asked without a pause, QEMU has no time left for the board.
        levels = int(self._ask(f"readl {PL061_LEVELS:#x}")[1], 16)
        return {pin for pin in range(8) if levels >> pin & 1}

    def set_pin(self, pin, level):
        assert self._ask(f"set_irq_in {self._chip} unnamed-gpio-in {pin} {level}") == ["OK"]

    def _ask(self, request):
        self._qtest.sendall(f"{request}\n".encode())
        return self._replies.get(timeout=60)

    def _listen(self):
        for line in self._qtest.makefile():
            words = line.split()
            if words[0] != "IRQ":
                self._replies.put(words)
            elif words[1] == "raise":
                self.rises.append(int(words[2]))

    def _read_until(self, start):
        lines = []
        for line in self._qemu.stdout:
            print(line, end="", flush=True)
            lines.append(line.strip())
            if lines[-1].startswith(start):
                return lines
        raise AssertionError("The board has stopped.")


@contextmanager
def booted(scratch):
    machine = [
        "qemu-system-aarch64",
        "-M",
        "virt",
        "-cpu",
        "cortex-a72",
        "-m",
        "2G",
        "-nic",
        "none",
        "-display",
        "none",
    ]
    tree = subprocess.run(
        [*machine, "-S", "-monitor", "stdio"], input="info qom-tree\nquit\n", capture_output=True, text=True
    )
    chip = "/machine/unattached" + re.search(r"(/device\[\d+\]) \(pl061\)", tree.stdout)[1]
    kernel_options = (
        "panic=-1 quiet systemd.unit=shell.service systemd.show_status=0 systemd.mask=serial-getty@ttyAMA0.service"
    )
    boot = ["-initrd", build_disk(scratch), "-kernel", CACHE / "kernel", "-append", kernel_options, "-no-reboot"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        probe = ["-accel", "tcg", "-qtest", f"tcp:127.0.0.1:{server.getsockname()[1]}", "-qtest-log", "/dev/null"]
        command = [*machine, *boot, *probe, "-serial", "stdio"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, errors="replace"
        ) as qemu:
            try:
                yield Board(qemu, server.accept()[0], chip)
            finally:
                qemu.kill()
