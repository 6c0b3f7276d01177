"""The steps of docs/commissioning.md, on a stand-in for each board. The camera is Basler's emulator."""

import json

import cv2
import pytest

from tests.deploy.stand_ins import make_agx_orin, make_orin_nano, make_pi_5, set_agx_orin_mode
from tests.deploy.systems import PROJECT
from tests.tiny_models import blob_model, part

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]
HOME = "/var/lib/edgeinspect"
CONFIG = f"""
model: {HOME}/MODEL
camera: {{device: basler0, emulator_images: {HOME}/parts}}
records: {{folder: {HOME}/records, pictures_gb: 0.1, journal_gb: 0.1}}
part: {{frame_timeout_ms: 60000}}
fail_safe: {{stall_s: 120}}
"""


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(device, options="", network=True):
    # Emulated, compiling every module would take longer than the rest. Those that are used are compiled once.
    device.environment |= {"PIP_COMPILE": "0", "PYTHONPYCACHEPREFIX": "/var/tmp/bytecode"}
    device.environment.pop("PYTHONDONTWRITEBYTECODE", None)
    succeeded(device(f"{PROJECT}/deploy/install.sh --python {device.python} {options}", network))
    succeeded(device("chown -R edgeinspect /var/tmp/bytecode"))


def add_station(device, model):
    files = device.folder / "files"
    (files / "parts").mkdir(parents=True, exist_ok=True)
    blob_model(files / "blob.onnx")
    cv2.imwrite(str(files / "parts/1.png"), part())
    cv2.imwrite(str(files / "parts/2.png"), part((40, 40, 68, 64)))
    device.write({"station.yaml": CONFIG.replace("MODEL", model)})
    succeeded(device(f"cp -r {files}/. {HOME}; chown -R edgeinspect: {HOME}"))
    succeeded(device(f"cat {device.folder}/station.yaml >/etc/edgeinspect/edgeinspect.yaml"))


def edgeinspect(device, arguments):
    return device(f"runuser -u edgeinspect -- edgeinspect {arguments}")


def doctor(device, arguments=""):
    checks = json.loads(succeeded(edgeinspect(device, f"doctor --json {arguments}")))["checks"]
    return "\n".join(f"{check['level']}: {check['message']} {check['remedy']}" for check in checks)


def assert_it_inspects(device, model, backend, watts):
    bench = json.loads(succeeded(edgeinspect(device, f"bench {HOME}/{model} --frame 640x480 --seconds 1 --json")))
    assert (bench["backend"], bench["energy"]["mean_w"]) == (backend, pytest.approx(watts))
    parts = succeeded(edgeinspect(device, "run --max-parts 2 --json")).splitlines()
    assert [json.loads(line)["verdict"] for line in parts] == ["accept", "scrap"]


def test_orin_nano(device):
    make_orin_nano(device)
    wheels = device.folder / "wheels"
    wanted = f"'{PROJECT}[gpio,modbus,opcua,logix,s7,mqtt]' 'cuda-bindings==12.*'"
    succeeded(device(f"{device.python} -m pip wheel --prefer-binary {wanted} -w {wheels}", network=True))
    install(device, f"--wheels {wheels}", network=False)
    assert succeeded(device("/opt/edgeinspect/current/bin/pip --version")).startswith("pip 22.0.2")
    imports = "import asyncua, gpiod, matplotlib.pyplot, paho.mqtt.client, pymodbus, uvicorn"
    succeeded(device(f"/opt/edgeinspect/current/bin/python -c '{imports}'"))
    add_station(device, "blob.plan")
    succeeded(edgeinspect(device, f"build {HOME}/blob.onnx -o {HOME}/blob.plan"))
    said = doctor(device, f"--report {HOME}/report.txt")
    assert "ok: The board is at 44 °C" in said and "sudo nvpmodel -m 2" in said and "ok: tensorrt 10.3.0" in said
    report = succeeded(device(f"cat {HOME}/report.txt"))
    assert "R36 (release)" in report and "thermal_zone2: no reading" in report and '"backend": "tensorrt"' in report
    assert "\ncuda-bindings 12." in report
    assert_it_inspects(device, "blob.plan", "tensorrt", watts=5)


def test_agx_orin_in_its_factory_mode(device):
    make_agx_orin(device)
    install(device)
    assert device("/opt/edgeinspect/current/bin/python -c 'import onnxruntime'").returncode == 134
    add_station(device, "blob.plan")
    build = f"build {HOME}/blob.onnx -o {HOME}/blob.plan"
    for command in (build, f"bench {HOME}/blob.plan", f"run --model {HOME}/blob.onnx"):
        refused = edgeinspect(device, command)
        assert refused.returncode == 2 and "sudo nvpmodel -m 0" in refused.stderr, refused.stderr

    set_agx_orin_mode(device, "MAXN")
    succeeded(edgeinspect(device, build))

    set_agx_orin_mode(device, "MODE_30W")
    said = doctor(device)
    assert "warning: ONNX Runtime crashes" in said and "MODE_30W, with 4 cores switched off" in said
    assert_it_inspects(device, "blob.plan", "tensorrt", watts=6.7)


def test_pi_5(device):
    make_pi_5(device)
    install(device)
    add_station(device, "blob.engine")
    build = f"build {HOME}/blob.onnx -o {HOME}/blob.engine --threads 1 --json"
    built = json.loads(succeeded(edgeinspect(device, build)))
    assert {"onnxruntime", "openvino"} <= {each["backend"] for each in built["candidates"] if each["latency_ms"]}
    said = doctor(device)
    assert "ok: The Pi has not been throttled" in said and "ok: The pi5 sensor reads 2.2 W" in said
    assert_it_inspects(device, "blob.engine", built["backend"], watts=2.2)
