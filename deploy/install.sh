#!/bin/sh
# Installs or upgrades edgeinspect as a systemd service on a Jetson, a Raspberry Pi or any Debian-like system.
set -eu

usage() {
    cat <<'TEXT'
usage: sudo deploy/install.sh [--wheels FOLDER] [--extras LIST] [--python PROGRAM]

  --wheels FOLDER   install from these wheels alone, with no network
  --extras LIST     default: gpio,modbus,opcua,logix,s7,mqtt, and the back end that suits this board
  --python PROGRAM  default: /usr/bin/python3
TEXT
}

fail() {
    echo "error: $*" >&2
    exit 2
}

deploy=$(cd "$(dirname "$0")" && pwd)
home=/opt/edgeinspect
config=/etc/edgeinspect/edgeinspect.yaml
python=/usr/bin/python3
wheels=
extras=gpio,modbus,opcua,logix,s7,mqtt
venv_options=
cuda_bindings=
if [ -e /etc/nv_tegra_release ]; then
    # A Jetson's TensorRT comes from apt, for the system's Python.
    venv_options=--system-site-packages
    extras=$extras,tensorrt
    # The bindings must match CUDA's major version, which is 12 on JetPack 6 (release 36). pip would take the newest.
    cuda_bindings='cuda-bindings==13.*'
    ! grep -q '^# R36 ' /etc/nv_tegra_release || cuda_bindings='cuda-bindings==12.*'
elif [ "$(uname -m)" = aarch64 ]; then
    extras=$extras,openvino,ncnn
    # A Raspberry Pi's Picamera2 comes from apt too.
    [ ! -d /usr/lib/python3/dist-packages/picamera2 ] || venv_options=--system-site-packages
else
    extras=$extras,openvino
fi

while [ $# -gt 0 ]; do
    case $1 in
    --wheels) wheels=${2:?needs a folder} ;;
    --extras) extras=${2?needs a list} ;;
    --python) python=${2:?needs a program} ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift 2
done

[ "$(id -u)" -eq 0 ] || fail "this makes a user and a service. Run it with sudo."
[ -z "$wheels" ] || [ -d "$wheels" ] || fail "$wheels is not a folder. docs/commissioning.md says how to fill one."
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 10) or sys.maxsize < 2**32)' ||
    fail "edgeinspect needs a 64-bit Python 3.10 or later: JetPack 6, or 64-bit Raspberry Pi OS."
"$python" -c 'import ensurepip' 2>/dev/null || fail "Python has no venv. Run: sudo apt install python3-venv"

# Each release has a folder of its own, so a failed install leaves the last one in service.
umask 022
mkdir -p $home
release=$(mktemp -d "$home/$(date +%Y%m%d-%H%M%S)-XXX")
chmod 755 "$release"
trap 'rm -rf "$release"' EXIT
trap 'exit 1' INT TERM
"$python" -m venv $venv_options "$release"
if [ -n "$wheels" ]; then
    set -- --no-index --find-links "$wheels" "edgeinspect[$extras]"
else
    set -- "$(dirname "$deploy")[$extras]"
fi
# A library's newest release may have no wheel for this Python, and would be compiled on the board.
"$release/bin/pip" install --quiet --disable-pip-version-check --prefer-binary "$@" ${cuda_bindings:+"$cuda_bindings"} ||
    fail "pip could not install edgeinspect, and nothing was changed. Its message is above."
"$release/bin/edgeinspect" --help >/dev/null
trap - EXIT
[ ! -L $home/current ] || ln -sfn "$(readlink $home/current)" $home/previous
ln -sfn "$release" $home/current
ln -sfn $home/current/bin/edgeinspect /usr/local/bin/edgeinspect

install -D -m 644 "$deploy/systemd/edgeinspect.service" /etc/systemd/system/edgeinspect.service
install -D -m 644 "$deploy/systemd/sysusers.conf" /etc/sysusers.d/edgeinspect.conf
install -D -m 644 "$deploy/systemd/tmpfiles.conf" /etc/tmpfiles.d/edgeinspect.conf
install -D -m 644 "$deploy/systemd/sysctl.conf" /etc/sysctl.d/60-edgeinspect.conf
install -D -m 644 "$deploy/udev/70-edgeinspect.rules" /etc/udev/rules.d/70-edgeinspect.rules
systemd-sysusers /etc/sysusers.d/edgeinspect.conf
systemd-tmpfiles --create --exclude-prefix=/sys /etc/tmpfiles.d/edgeinspect.conf
if [ ! -e $config ]; then
    "$release/bin/edgeinspect" init $config --records /var/lib/edgeinspect/records
    chown root:edgeinspect $config
    chmod 640 $config
fi

# Without a running systemd this is an image being built, and the settings take effect when it boots.
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemd-tmpfiles --create /etc/tmpfiles.d/edgeinspect.conf
    /lib/systemd/systemd-sysctl --prefix=/net/core/rmem_max
    udevadm control --reload
    udevadm trigger --subsystem-match=usb --attr-match=idVendor=2676
    udevadm trigger --subsystem-match=gpio
    if systemctl is-active --quiet edgeinspect; then
        echo "Installed. The old release runs on. When the line allows: sudo systemctl restart edgeinspect"
        exit
    fi
fi

for old in "$home"/[0-9]*; do
    [ "$old" = "$release" ] || [ "$old" = "$(readlink $home/previous)" ] || rm -rf "$old"
done
cat <<TEXT
Installed. Next:
  sudoedit $config
  sudo -u edgeinspect edgeinspect doctor
  sudo systemctl enable --now edgeinspect
TEXT
