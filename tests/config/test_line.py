import subprocess
import sys

import pytest

from edgeinspect.config.loading import load_config
from edgeinspect.core.errors import ConfigError


@pytest.fixture
def load(tmp_path):
    def load(line):
        (tmp_path / "c.yaml").write_text(f"line:\n  {line}\n")
        return load_config(tmp_path / "c.yaml").line

    return load


def test_servers_start_on_loopback(load):
    assert not load("simulation: true").has_outputs
    line = load("modbus:\n  opcua:\n  mqtt:")
    assert line.has_outputs
    assert (line.modbus.endpoint, line.opcua.endpoint, line.mqtt.host) == (
        "127.0.0.1:502",
        "127.0.0.1:4840",
        "127.0.0.1",
    )


@pytest.mark.parametrize(
    ("mqtt", "port"),
    [
        ("{}", 1883),
        ("{host: localhost}", 1883),
        ("{host: broker.example}", 8883),
        ("{host: 192.0.2.1, tls: false}", 1883),
    ],
)
def test_mqtt_leaves_this_device_encrypted_unless_told_otherwise(load, mqtt, port):
    config = load(f"mqtt: {mqtt}").mqtt
    assert (config.broker_port, config.uses_tls) == (port, port == 8883)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("modbus: {address: 0.0.0.0}", "allowed_peers"),
        ("opcua: {address: 192.0.2.1}", "needs certificate, private_key, username and password"),
        ("opcua: {address: 192.0.2.1, certificate: a, private_key: b}", "username and password"),
        ("opcua: {username: a, password: hunter2}", "to encrypt it"),
        ("mqtt: {password: hunter2}", "needs a username"),
        ("mqtt: {username: a, password: 1.50}", "in quotes"),
        ("mqtt: {host: 'mqtt://a:hunter2@broker.example'}", "name or address alone"),
        ("mqtt: {host: 'broker.example:1883'}", "name or address alone"),
        ("mqtt: {topic: 'plant/#'}", "wildcard"),
        ("mqtt: {tls: false, ca_file: ca.pem}", "tls is off"),
        ("gpio:", "at least one line"),
        ("gpio: {accept: 17}", "needs chip"),
        ("gpio: {accept: true}", "line"),
        ("gpio: {accept: GPIO17, trigger: GPIO17}", "accept and trigger share"),
        ("gpio: {routes: {polish: GPIO17}}", "scrap would leave with the good parts"),
        ("gpio: {scrap: GPIO17, ready: GPIO22}", "a dead station looks like a run of good parts"),
        ("camera_output: {scrap: Line2}", "a dead station looks like a run of good parts"),
        ("gpio: {accept: {line: GPIO17, delay_counts: 9, tolerance_counts: 1}}", "needs an encoder"),
        ("gpio: {scrap: {line: GPIO17, delay_counts: 9, delay_ms: 1}}", "not both"),
        ("gpio: {scrap: {line: GPIO17, delay_counts: 9}}", "tolerance_counts"),
        ("camera_output: {accept: {line: Line2, active_low: true}}", "cannot be active_low"),
    ],
)
def test_an_unsafe_or_ambiguous_setting_is_refused_by_line(load, line, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        load(line)
    assert ", line " in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_password_shows_in_no_dump(load):
    line = load("mqtt: {username: a, password: hunter2}")
    assert line.mqtt.plain_password == "hunter2"
    assert "hunter2" not in f"{line} {line!r} {line.model_dump()} {line.model_dump_json()}"


def test_a_protocols_library_is_imported_only_once_chosen():
    script = (
        "import sys; from edgeinspect.line.listeners import LineConfig, line_listeners;"
        "line_listeners(LineConfig(mqtt={}));"
        "print([name for name in ('pymodbus', 'asyncua', 'gpiod', 'paho') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['paho']\n"
