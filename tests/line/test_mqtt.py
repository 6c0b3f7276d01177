"""Against mosquitto, on loopback."""

import json
import shutil
import signal
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edgeinspect.core.errors import ConfigError
from edgeinspect.core.findings import ValueInfo
from edgeinspect.core.status import Event
from edgeinspect.core.verdicts import WorstDefect
from edgeinspect.line.plc.modbus_client import ModbusClient
from edgeinspect.line.plc.simulator import Plan, SimulatedPlc
from tests.line.stand_in import make_certificate, running
from tests.ports import free_port
from tests.records.made_parts import RECIPE, view
from tests.stations import wait_until

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="needs Debian's mosquitto")


@contextmanager
def broker(folder, station_port, station_listener="allow_anonymous true"):
    """Yields the broker's process, and the messages that a subscriber hears, by the last word of their topic."""
    port, heard = free_port(), {"status": [], "result": [], "event": []}
    (folder / "mosquitto.conf").write_text(
        f"user root\nper_listener_settings true\nlistener {port} 127.0.0.1\nallow_anonymous true\n"
        f"listener {station_port} 127.0.0.1\n{station_listener}\n"
    )
    subscriber, subscribed = Client(CallbackAPIVersion.VERSION2), []
    subscriber.on_subscribe = lambda *_: subscribed.append(True)
    subscriber.on_message = lambda _, __, message: heard[message.topic.split("/")[-1]].append(
        json.loads(message.payload)
    )

    def connected():
        with suppress(ConnectionError):
            return subscriber.connect("127.0.0.1", port) == 0

    with subprocess.Popen([MOSQUITTO, "-c", folder / "mosquitto.conf"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(connected)
            subscriber.subscribe("edgeinspect/cell/+", 1)
            subscriber.loop_start()
            wait_until(lambda: subscribed)
            yield process, heard
        finally:
            subscriber.disconnect()
            subscriber.loop_stop()
            process.kill()


def parts(heard):
    return [message["part"] for message in heard["result"]]


def states(heard):
    return [message["state"] for message in heard["status"]]


def test_results_events_and_a_retained_status(tmp_path):
    port = free_port()
    with broker(tmp_path, port) as (_, heard):
        with running(mqtt={"port": port}) as station:
            wait_until(lambda: states(heard) == ["ready"])
            station.listeners[0].on_event(Event("reset", "Faults were reset.", {"config": "private"}))
            for _ in range(100):
                station.give("scrap", plc_part=7)
        wait_until(lambda: states(heard)[-1] == "stopped")
        command = f"mosquitto_sub -h 127.0.0.1 -p {port} -t edgeinspect/cell/status -C 1 -W 30".split()
        assert json.loads(subprocess.check_output(command))["state"] == "stopped"
    assert parts(heard) == list(range(1, 101))
    first = heard["result"][0]
    assert (first["station"], first["verdict"], first["plc_part"], first["time"][-6:]) == ("cell", "scrap", 7, "+00:00")
    assert [event["kind"] for event in heard["event"]] == ["reset"]
    assert "private" not in str(heard)


def test_values_and_the_worst_defect_are_published(tmp_path):
    port, values = free_port(), {"bore": 12.01, "lot": '"},#/+\n漢'}
    recipe = replace(RECIPE, values=(ValueInfo("bore"), ValueInfo("lot", is_text=True)))
    worst = WorstDefect("dent", 0.9, 0, (1, 2, 3, 4))
    with broker(tmp_path, port) as (_, heard), running(mqtt={"port": port}) as station:
        station.give("scrap", recipe=recipe, views=(view(values=values),), worst_defect=worst, serial="7")
        (message,) = wait_until(lambda: heard["result"])
    assert (message["values"], message["worst_defect"]["label"], message["serial"]) == (values, "dent", "7")


def test_the_last_will_follows_a_crash(tmp_path):
    port = free_port()
    script = f"from tests.line.stand_in import running\nwith running(mqtt=dict(port={port})): input()"
    with (
        broker(tmp_path, port) as (_, heard),
        subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as station,
    ):
        wait_until(lambda: "ready" in states(heard))
        station.kill()
        wait_until(lambda: states(heard)[-1] == "offline")


def test_an_outage_is_a_warning_and_only_the_newest_messages_outlast_it(tmp_path):
    port = free_port()
    with ExitStack() as later, running(mqtt={"port": port, "queue": 10}) as station:
        wait_until(lambda: "mqtt_offline" in station.faults)
        assert "Connection refused" in station.faults["mqtt_offline"].message
        assert station.status().ready
        for _ in range(500):
            station.give("accept")
        # The station must not be back before the subscriber is.
        with station.listeners[0]._changed:
            _, heard = later.enter_context(broker(tmp_path, port))
        wait_until(lambda: 500 in parts(heard))
        assert not station.faults
    assert parts(heard) == list(range(491, 501))
    assert heard["status"][0]["dropped_messages"] == 490


def test_a_frozen_broker_holds_up_no_other_output(tmp_path):
    port = free_port()
    with broker(tmp_path, port) as (process, heard):
        with running(mqtt={"port": port, "queue": 10}, modbus={"port": free_port()}) as station:
            wait_until(lambda: states(heard))
            process.send_signal(signal.SIGSTOP)
            station.judge = lambda part: "accept"
            outcomes = list(SimulatedPlc(ModbusClient(station.line.modbus), Plan(parts=100)).run())
            assert [outcome.problem for outcome in outcomes] == [None] * 100
            process.send_signal(signal.SIGCONT)
            wait_until(lambda: 100 in parts(heard))
        assert len(parts(heard)) <= 20 + 10
        assert parts(heard) == sorted(parts(heard))


@pytest.fixture
def locked_broker(tmp_path):
    certificate, key = make_certificate(tmp_path, "broker", "IP:127.0.0.1")
    own, own_key = make_certificate(tmp_path, "cell", "DNS:cell")
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "cell", "hunter two"], check=True)
    listener = (
        f"certfile {certificate}\nkeyfile {key}\ncafile {own}\nrequire_certificate true\npassword_file {tmp_path}/users"
    )
    mqtt = {"port": free_port(), "ca_file": certificate, "certificate": own, "private_key": own_key}
    with broker(tmp_path, mqtt["port"], listener) as (_, heard):
        yield mqtt | {"username": "cell", "password": "hunter two"}, heard


def test_tls_with_a_certificate_and_a_login(locked_broker):
    mqtt, heard = locked_broker
    with running(mqtt=mqtt) as station:
        station.give("accept")
        wait_until(lambda: parts(heard) == [1])


def test_a_home_made_ca_is_trusted_under_python_3_13s_stricter_defaults(tmp_path, monkeypatch):
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=plant -keyout ca.key -out ca.pem",
        "req -newkey rsa:2048 -nodes -subj /CN=broker -keyout broker.key -out broker.csr",
        "x509 -req -in broker.csr -CA ca.pem -CAkey ca.key -CAcreateserial -extfile names -out broker.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)

    def as_on_python_3_13(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_on_python_3_13)
    mqtt = {"port": free_port(), "ca_file": tmp_path / "ca.pem"}
    listener = f"allow_anonymous true\ncertfile {tmp_path}/broker.pem\nkeyfile {tmp_path}/broker.key"
    with broker(tmp_path, mqtt["port"], listener) as (_, heard), running(mqtt=mqtt) as station:
        station.give("accept")
        wait_until(lambda: parts(heard) == [1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"password": "hunter three"}, "Not authorized"),
        ({"ca_file": None}, "not trusted"),
        ({"host": "localhost"}, "not trusted (Hostname mismatch"),
        ({"certificate": None, "private_key": None}, "connection"),
    ],
)
def test_a_refused_connection_says_why_and_keeps_the_secret(locked_broker, change, cause, caplog):
    mqtt, heard = locked_broker
    caplog.set_level("DEBUG")
    with running(mqtt=mqtt | change) as station:
        station.give("accept")
        fault = wait_until(lambda: station.faults.get("mqtt_offline"))
    assert cause in fault.message
    assert "hunter" not in f"{fault} {caplog.text}"
    assert parts(heard) == []


def test_a_missing_certificate_stops_the_start(tmp_path):
    with pytest.raises(ConfigError, match="ca_file"), running(mqtt={"port": free_port(), "ca_file": tmp_path / "none"}):
        pass
