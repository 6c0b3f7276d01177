"""Against asyncua's client, with the node ids as docs/plc.md gives them."""

import socket
import threading
from contextlib import ExitStack

import pytest
from asyncua import ua
from asyncua.sync import Client

from edgeinspect.core.errors import ConfigError
from edgeinspect.core.status import Fault
from edgeinspect.line.plc.modbus_client import ModbusClient
from edgeinspect.line.plc.opcua_client import OpcUaClient
from edgeinspect.line.plc.signals import Controls
from edgeinspect.line.plc.simulator import Plan, SimulatedPlc
from tests.line.stand_in import make_certificate, running
from tests.ports import free_port
from tests.stations import wait_until

PASSWORD = "pässword of the cell"


@pytest.fixture(scope="module")
def open_station():
    with running(opcua={"port": free_port()}, modbus={"port": free_port()}) as station:
        yield station


@pytest.fixture
def station(open_station):
    link = open_station.listeners[0]
    link.start(open_station)
    link.write(Controls()._asdict())
    while link.read()[1].status.result_valid:
        link.write({"result_ack": True})
        link.write({"result_ack": False})
    link.start(open_station)  # Nobody drives yet.
    open_station.triggers.clear()
    open_station.judge = lambda part: "scrap" if part % 2 else "accept"
    return open_station


@pytest.fixture
def client(station):
    with Client(f"opc.tcp://{station.line.opcua.endpoint}", timeout=30) as client:
        yield client


@pytest.fixture(scope="module")
def locked_station(tmp_path_factory):
    certificate, key = make_certificate(tmp_path_factory.mktemp("keys"), "cell", "URI:urn:cell,IP:127.0.0.1")
    opcua = {"certificate": certificate, "private_key": key, "username": "plc", "password": PASSWORD}
    with running(opcua={"port": free_port(), **opcua}) as station:
        yield station


def nodes(client, *names):
    return [client.get_node(f"ns=2;s={name}") for name in names]


def uint32(value):
    return ua.Variant(value, ua.VariantType.UInt32)


def test_a_part_from_trigger_to_acknowledgement(station, client):
    assert client.get_namespace_index("urn:edgeinspect") == 2
    assert client.nodes.objects.get_child(["2:Station", "2:Ready"]).read_value() is True
    # The trigger comes first in the request, and still gets the number beside it.
    client.write_values(nodes(client, "Trigger", "PartNumber"), [True, uint32(70001)])
    shown = nodes(client, "TriggerAck", "ResultValid", "ResultPartNumber", "Verdict")
    assert client.read_values(shown) == [True, True, 70001, 3]
    client.write_values(nodes(client, "Trigger", "ResultAck"), [False, True])
    assert client.read_values(shown) == [False, False, 0, 0]


def test_both_transports_show_one_handshake_and_one_peer_drives_it(station, client):
    plc = ModbusClient(station.line.modbus)
    plc.write(Controls(trigger=True, part_number=8))
    assert client.read_values(nodes(client, "Trigger", "ResultPartNumber", "Verdict")) == [True, 8, 1]
    with pytest.raises(ua.uaerrors.BadResourceUnavailable):
        nodes(client, "ResultAck")[0].write_value(True)
    station.raise_fault(Fault("gate", "Missed.", "Reset.", latched=True))
    client.write_values(nodes(client, "Trigger", "FaultReset"), [False, True])
    assert client.read_values(nodes(client, "Trigger", "ResultsWaiting", "Fault")) == [True, 1, False]
    plc.close()


def test_the_result_array_declares_its_shape(client):
    (result,) = nodes(client, "Result")
    assert result.read_value_rank() == ua.ValueRank.OneDimension
    assert result.read_attribute(ua.AttributeIds.ArrayDimensions).Value.Value == [len(result.read_value())] == [6]


def test_idle_connections_close_idlest_for_the_plc(station, client):
    nodes(client, "Trigger")[0].write_value(True)
    with ExitStack() as idle:
        first, *_ = (
            idle.enter_context(socket.create_connection(("127.0.0.1", station.line.opcua.port), 20)) for _ in range(80)
        )
        assert first.recv(1) == b""
        assert nodes(client, "TriggerAck")[0].read_value()


def test_a_subscriber_hears_the_result_whole_and_the_fault_in_words(station, client):
    heard = []

    class Handler:
        def datachange_notification(self, node, value, data):
            heard.append(value)

    client.create_subscription(10, Handler()).subscribe_data_change(nodes(client, "Result", "FaultText"))
    station.give("rework", plc_part=12, route="polish")
    wait_until(lambda: [12, 2, 1, 1, 0xA1B2C3D4, station.parts] in heard)
    station.raise_fault(Fault("lamp", "The lamp is dim.", "Change it.", stops_line=False))
    wait_until(lambda: "The lamp is dim. Change it." in heard)
    station.clear_fault("lamp")


def test_one_read_never_mixes_two_results(station, client):
    link, stop = station.listeners[0], threading.Event()

    def run_parts():
        while not stop.wait(0.0002):
            link.write({"trigger": True, "result_ack": False, "part_number": len(station.triggers) + 1})
            stop.wait(0.0002)
            link.write({"trigger": False, "result_ack": True})

    line = threading.Thread(target=run_parts)
    line.start()
    try:
        shown, seen = nodes(client, "ResultValid", "ResultPartNumber", "Verdict"), set()
        while len(seen) < 50:
            valid, part, verdict = client.read_values(shown)
            assert verdict == ((3 if part % 2 else 1) if valid else 0)
            seen.add(part)
    finally:
        stop.set()
        line.join()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PartNumber", ua.Variant(5, ua.VariantType.Int64)),
        ("PartNumber", ua.Variant([5, 6], ua.VariantType.UInt32)),
        ("PartNumber", ua.DataValue(uint32(5), ua.StatusCode(ua.StatusCodes.BadSensorFailure))),
        ("Verdict", ua.Variant(1, ua.VariantType.UInt16)),
        ("Nothing", uint32(5)),
    ],
)
def test_a_write_with_one_bad_value_changes_nothing(station, client, name, value):
    with pytest.raises(ua.UaStatusCodeError):
        client.write_values(nodes(client, "Trigger", name), [True, value])
    assert station.triggers == []
    assert client.read_values(nodes(client, "Trigger", "PartNumber", "Verdict")) == [False, 0, 0]


def test_plc_sim_logs_in_over_an_encrypted_channel(locked_station):
    locked_station.judge = lambda part: "accept"
    plc = SimulatedPlc(
        OpcUaClient(locked_station.line.opcua), Plan(parts=12, recipes=(2, 1), change_every=5, drop_every=8)
    )
    assert [(outcome.part, outcome.problem) for outcome in plc.run()] == [(part, None) for part in range(1, 13)]
    assert (plc.change_overs, plc.reconnections) == (3, 1)


@pytest.mark.parametrize("change", [{"username": None}, {"username": "admin"}, {"certificate": None}])
def test_no_session_without_both_the_login_and_encryption(locked_station, change):
    with pytest.raises(ConnectionError):
        OpcUaClient(locked_station.line.opcua.model_copy(update=change)).read()


def test_the_plain_channel_lists_endpoints_and_serves_nothing_else(locked_station):
    client = Client(f"opc.tcp://{locked_station.line.opcua.endpoint}", timeout=30)
    try:
        endpoints = client.connect_and_get_server_endpoints()
        assert {endpoint.SecurityMode for endpoint in endpoints} == {ua.MessageSecurityMode.SignAndEncrypt}
        client.connect_sessionless()
        session = ua.CreateSessionParameters(ClientNonce=b"n" * 32, RequestedSessionTimeout=60_000)
        client.tloop.post(client.aio_obj.uaclient.create_session(session))
        before = len(locked_station.triggers)
        with pytest.raises(ua.uaerrors.BadUserAccessDenied):
            nodes(client, "Trigger")[0].write_value(True)
        assert len(locked_station.triggers) == before
    finally:
        client.disconnect_socket()


def test_a_key_of_another_certificate_is_refused_at_start(tmp_path):
    (certificate, _), (_, key) = (make_certificate(tmp_path, name, "URI:urn:cell") for name in "ab")
    opcua = {"port": free_port(), "certificate": certificate, "private_key": key}
    with pytest.raises(ConfigError, match="another certificate"), running(opcua=opcua):
        pass
