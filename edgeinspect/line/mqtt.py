"""Publishes results, status and events to an MQTT broker, which is how a plant collects from many stations."""

import json
import re
import ssl
import sys
import threading
import time
from collections import deque
from dataclasses import asdict, replace
from datetime import datetime, timezone
from typing import Any

from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion

from edgeinspect.config.line import MqttConfig
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.status import Event, Fault, Listener, StationControl, StationStatus
from edgeinspect.core.verdicts import PartResult

AT_LEAST_ONCE = 1
IN_FLIGHT = 20
"""paho's own queue has no bound, so it is handed no more than this many messages that the broker has not confirmed."""
KEEPALIVE_S = 10
STATUS_EVERY_S = 5.0
FLUSH_S = 2.0
OFFLINE = "mqtt_offline"


class MqttPublisher(Listener):
    """Publishes from a queue on its own thread. An outage raises a warning, and never stops the line."""

    def __init__(self, config: MqttConfig) -> None:
        self._config = config
        self._changed = threading.Condition()
        self._backlog: deque[tuple[str, PartResult | dict[str, Any]]] = deque(maxlen=config.queue)
        self._dropped = 0
        self._unconfirmed = 0
        self._connected = False
        self._refusal: str | None = None
        self._status_due = 0.0
        self._stop_by: float | None = None
        self._thread = threading.Thread(target=self._publish_all, name="mqtt", daemon=True)

    def start(self, station: StationControl) -> None:
        config = self._config
        self._station, self._status = station, station.status()
        self._prefix = (config.topic or "edgeinspect/" + re.sub(r"[/#+\x00-\x1f]", "_", self._status.name)).rstrip("/")
        client = self._client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set(config.username, config.plain_password)
        if config.uses_tls:
            client.tls_set_context(tls_context(config))
        will = json.dumps({"station": self._status.name, "state": "offline", "ready": False})
        client.will_set(f"{self._prefix}/status", will, AT_LEAST_ONCE, retain=True)
        client.reconnect_delay_set(1, 5)
        client.on_connect = self._on_connect
        client.on_publish = self._on_confirmed
        client.on_connect_fail = self._on_connect_fail
        client.on_disconnect = self._on_disconnect
        client.connect_async(config.host, config.broker_port, KEEPALIVE_S)
        client.loop_start()
        self._thread.start()

    def on_result(self, result: PartResult) -> None:
        self._queue("result", result.without_pictures())

    def on_event(self, event: Event) -> None:
        if event.kind != "change":  # It names people, and the station reports what it did in another event.
            self._queue("event", {"kind": event.kind, "message": event.message, "time": _now()})

    def on_status(self, status: StationStatus) -> None:
        with self._changed:
            before, self._status = self._status, status
            if replace(before, heartbeat=status.heartbeat, counts=status.counts) != status:
                self._status_due = 0.0
            self._changed.notify()

    def close(self) -> None:
        if self._thread.is_alive():
            with self._changed:
                self._stop_by = time.monotonic() + FLUSH_S
                self._changed.notify()
            self._thread.join(2 * FLUSH_S)

    def _queue(self, topic: str, message: PartResult | dict[str, Any]) -> None:
        with self._changed:
            self._dropped += len(self._backlog) == self._backlog.maxlen
            self._backlog.append((topic, message))
            self._changed.notify()

    def _publish_all(self) -> None:
        while waiting := self._next_message():
            self._publish(*waiting)
        if self._connected:
            self._connected = False
            # A clean disconnection cancels the will, so the last status is ours to send.
            last = self._publish("status", self._status_message() | {"state": "stopped", "ready": False})
            if not last.rc:
                last.wait_for_publish(FLUSH_S / 2)
        self._client.disconnect()
        self._client.loop_stop()

    def _next_message(self) -> tuple[str, PartResult | dict[str, Any]] | None:
        with self._changed:
            while True:
                now = time.monotonic()
                if self._stop_by and (now > self._stop_by or not (self._backlog and self._connected)):
                    return None
                if self._connected and self._unconfirmed < IN_FLIGHT and (self._backlog or now >= self._status_due):
                    self._unconfirmed += 1
                    if now < self._status_due:
                        return self._backlog.popleft()
                    self._status_due = now + STATUS_EVERY_S
                    return "status", self._status_message()
                self._changed.wait(FLUSH_S / 4)

    def _publish(self, topic: str, message: PartResult | dict[str, Any]) -> MQTTMessageInfo:
        fields = message.to_json() if isinstance(message, PartResult) else message
        payload = json.dumps({"station": self._status.name, "simulated": self._status.simulated, **fields})
        return self._client.publish(f"{self._prefix}/{topic}", payload, AT_LEAST_ONCE, retain=topic == "status")

    def _status_message(self) -> dict[str, Any]:
        status = self._status
        return {
            "state": status.state,
            "ready": status.ready,
            "time": _now(),
            "heartbeat": status.heartbeat,
            "counts": {verdict.value: count for verdict, count in status.counts.items()},
            "missed_triggers": status.missed_triggers,
            "dropped_messages": self._dropped,
            "faults": [asdict(fault) for fault in status.faults],
            "recipe": {"number": status.recipe.number, "name": status.recipe.name, "checksum": status.recipe.checksum},
        }

    def _on_connect(self, _client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._refusal = f"it answered '{reason}'"
            return
        self._station.clear_fault(OFFLINE)
        with self._changed:
            self._connected, self._status_due = True, 0.0
            self._changed.notify()

    def _on_connect_fail(self, *_: Any) -> None:
        # paho passes no cause, but it calls this while it handles the error.
        self._on_offline(connection_problem(sys.exc_info()[1]))

    def _on_disconnect(self, *_: Any) -> None:
        cause, self._refusal = self._refusal or "it closed the connection", None
        self._on_offline(cause)

    def _on_confirmed(self, *_: Any) -> None:
        with self._changed:
            self._unconfirmed -= 1
            self._changed.notify()

    def _on_offline(self, cause: str) -> None:
        self._connected = False
        if self._stop_by is None:
            message = f"No results reach the MQTT broker {self._config.host}: {cause}."
            remedy = f"Check the broker and line.mqtt. The last {self._config.queue} messages are kept for it."
            self._station.raise_fault(Fault(OFFLINE, message, remedy, stops_line=False))


def connection_problem(error: BaseException | None) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
    if isinstance(error, ssl.SSLError):
        return f"the TLS connection failed ({error.reason or error})"
    return f"it cannot be reached ({error})" if error else "it cannot be reached"


def tls_context(config: MqttConfig) -> ssl.SSLContext:
    """Checks the broker's certificate and name, against `ca_file` or else the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        # Python 3.13 also demands extensions that a CA made with openssl's defaults lacks. Chain and name stay checked.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if config.certificate:
            context.load_cert_chain(config.certificate, config.private_key, password=b"")
    except OSError as error:
        raise ConfigError(
            f"line.mqtt cannot load ca_file, certificate or private_key: {error}. "
            "Name PEM files, the key with no passphrase."
        ) from error
    return context


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")
