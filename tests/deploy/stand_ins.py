"""Stand-ins for the boards: each one's Python, kernel files and programs, as its maker's documents describe them."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.deploy.systems import JETPACK_6_PACKAGES, JETPACK_6_PURE_PACKAGES, debian_arm64_python, jetpack_6_python
from tests.jetpack import install_gpu_stand_ins

_CPU = "sys/devices/system/cpu"
_CPUINFO = (Path(__file__).parents[2] / ".ci/aarch64/cpuinfo").read_text()
_CORTEX_A76, _CORTEX_A78AE = "0xd0b", "0xd42"
_AGX_ORIN_CORES = {"MAXN": 12, "MODE_15W": 4, "MODE_30W": 8, "MODE_50W": 12}
_ENTER = """
for folder in etc opt usr/local var; do
    mkdir -p "$0/$folder" "$0/work/$folder"
    mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$0/$folder,workdir=$0/work/$folder" "/$folder"
done
for folder in sys/class sys/bus; do
    [ ! -d "$0/$folder" ] || mount --bind "$0/$folder" "/$folder"
done
mount -t tmpfs tmpfs /run
cd /
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin
"""
_VCGENCMD = """#!/bin/sh
[ "$1" = pmic_read_adc ] || exec echo throttled=0x0
printf '%s\\n' '  VDD_CORE_A current(7)=2.50000000A' '  VDD_CORE_V volt(15)=0.88000000V' '  EXT5V_V volt(24)=5.1000V'
"""


class Device:
    """A mount namespace whose system folders are scratch overlays. It keeps its changes between commands."""

    def __init__(self, folder):
        self.folder, self.system = folder, folder / "system"
        self.environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        self.python = None
        self._sleeping = []

    def __call__(self, command, network=False):
        """Runs a shell command as root."""
        unshare = ["unshare", "--mount", *([] if network else ["--net"])]
        command = [*unshare, "sh", "-ec", _ENTER + command, self.folder]
        return subprocess.run(command, capture_output=True, text=True, env=self.environment)

    def write(self, files, *, emulated=False):
        """QEMU shows an emulated program the files under `system` in place of the machine's own."""
        for name, text in files.items():
            path = (self.system if emulated else self.folder) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
            path.chmod(0o755 if str(text).startswith("#!") else 0o644)

    def add_sleeping_sensor(self, name):
        """An empty pipe answers a read with EAGAIN, as the sensor does."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(self.folder / name)
        self._sleeping.append(os.open(self.folder / name, os.O_RDWR))

    def close(self):
        for descriptor in self._sleeping:
            os.close(descriptor)


def make_orin_nano(device):
    """JetPack 6 in its 15 W mode, on this machine's own processor."""
    device.python = jetpack_6_python(device.system, JETPACK_6_PACKAGES)
    _add_jetpack(device, ["15W", "25W", "MAXN_SUPER"], 0, {"VDD_IN": 5000, "VDD_CPU_GPU_CV": 900, "VDD_SOC": 1400})
    device.environment["LD_LIBRARY_PATH"] += f":{device.system / 'lib'}"
    for zone in (2, 3, 4):
        device.add_sleeping_sensor(f"sys/class/thermal/thermal_zone{zone}/temp")


def make_agx_orin(device):
    """JetPack 6 in the factory's 30 W mode, emulated. Debian has no Python 3.10, so 3.11 gets that one's packages."""
    device.python = debian_arm64_python(device.system, JETPACK_6_PURE_PACKAGES)
    rails = {"VDD_GPU_SOC": 2400, "VDD_CPU_CV": 800, "VIN_SYS_5V0": 3500}
    _add_jetpack(device, _AGX_ORIN_CORES, 2, rails, "aarch64-linux-gnu-g++", "-D_Float16=__fp16")
    device.write({"constraints.txt": "onnxruntime==1.23.2\nnumpy==2.2.6"})
    device.environment["PIP_CONSTRAINT"] = str(device.folder / "constraints.txt")
    set_agx_orin_mode(device, "MODE_30W")


def set_agx_orin_mode(device, mode):
    """Does what `nvpmodel -m` and a restart do."""
    device.write({"var/lib/nvpmodel/status": f"pmode:{list(_AGX_ORIN_CORES).index(mode):04}"})
    _set_cores(device, _CORTEX_A78AE, present=12, online=_AGX_ORIN_CORES[mode])


def make_pi_5(device):
    """Raspberry Pi OS Bookworm, which is Debian 12 for arm64, emulated."""
    device.python = debian_arm64_python(device.system)
    _set_cores(device, _CORTEX_A76, present=4, online=4)
    device.write({"proc/device-tree/model": "Raspberry Pi 5 Model B Rev 1.0\0"}, emulated=True)
    device.write(
        {
            "usr/local/bin/vcgencmd": _VCGENCMD,
            "usr/local/bin/uname": "#!/bin/sh\necho aarch64",
            "sys/class/thermal/thermal_zone0/temp": 52_900,
        }
    )


def _add_jetpack(device, modes, mode, rails_mw, *compiler):
    device.environment |= install_gpu_stand_ins(device.folder / "gpu", *compiler)
    # As from apt, so that only an environment with the system's packages finds it.
    shutil.move(device.folder / "gpu/tensorrt.py", next(device.system.glob("**/lib/python3/dist-packages")))
    monitor = "sys/bus/i2c/devices/1-0040/hwmon/hwmon1"
    files = {
        "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, BOARD: generic, EABI: aarch64",
        "etc/nvpmodel.conf": "\n".join(f"< POWER_MODEL ID={n} NAME={name} >" for n, name in enumerate(modes)),
        "var/lib/nvpmodel/status": f"pmode:{mode:04}",
        "sys/class/thermal/thermal_zone0/temp": 44_125,
        f"{monitor}/name": "ina3221",
    }
    for n, (rail, milliwatts) in enumerate(rails_mw.items(), 1):
        readings = {f"in{n}_label": rail, f"in{n}_input": 5000, f"curr{n}_input": milliwatts // 5}
        files |= {f"{monitor}/{name}": value for name, value in readings.items()}
    device.write(files)


def _set_cores(device, part, *, present, online):
    """A core that is off keeps its cpufreq files, and loses its topology and its entry in /proc/cpuinfo."""
    shutil.rmtree(device.system / _CPU, ignore_errors=True)
    cpuinfo = _CPUINFO.replace(_CORTEX_A76, part)
    files = {f"{_CPU}/{name}": f"0-{present - 1}" for name in ("possible", "present")}
    files |= {f"{_CPU}/online": f"0-{online - 1}", f"{_CPU}/kernel_max": 255}
    files["proc/cpuinfo"] = "".join(cpuinfo.replace(": 0\n", f": {core}\n", 1) for core in range(online))
    for core in range(present):
        cluster = f"{core // 4 * 4}-{core // 4 * 4 + 3}"
        own = {"cpufreq/cpuinfo_max_freq": 2_201_600, "cpufreq/cpuinfo_min_freq": 115_200, "online": int(core < online)}
        if core < online:
            own |= {"topology/physical_package_id": core // 4, "topology/core_id": core % 4}
            own |= {f"topology/{name}_list": cluster for name in ("core_siblings", "package_cpus", "cluster_cpus")}
            own |= {f"topology/{name}_list": core for name in ("thread_siblings", "core_cpus")}
        files |= {f"{_CPU}/cpu{core}/{name}": value for name, value in own.items()}
    device.write(files, emulated=True)
