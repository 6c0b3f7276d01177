"""The station's end of the operator's page. The page itself is served by a process of its own."""

import os
import socket
import time
from concurrent.futures import Future
from dataclasses import asdict
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from edgeinspect.config.page import PageConfig
from edgeinspect.errors import SettingError
from edgeinspect.records.energy import EnergyMeter
from edgeinspect.records.journal import Journal
from edgeinspect.records.sidecar import Sidecar
from edgeinspect.status import Fault, Listener, StationControl, StationStatus
from edgeinspect.verdicts import PartResult, Verdict
from edgeinspect.web.messages import Answer, Request, Settings, Tally, Update

UPDATE_EVERY_S = 0.2
PICTURE_BYTES_PER_S = 30e6
"""Large pictures are sent less often: copying them takes the station's time."""
BEHIND_ABOVE_BYTES = 2**20
"""While this much waits for the page, it is sent no more pictures, so that the counts always have room."""
MAX_WAITING_BYTES = 128 * 2**20
SHORTEST_PASSWORD = 8

_RESTARTED = Fault(
    "page_restarted",
    "The page's process ended and was started again. Its charts begin anew.",
    "Inspection was not disturbed. The station's log has the cause.",
    stops_line=False,
    latched=True,
)


class OperatorPage(Listener):
    def __init__(self, config: PageConfig, journal: Journal | None = None, energy: EnergyMeter | None = None) -> None:
        login = _read_login(config)
        tls_files = _checked_tls_files(config)
        self._socket = _listen(config)
        folder = journal.folder.absolute() if journal else None
        self._settings = Settings(self._socket.fileno(), login, config.names, tls_files, folder)
        self.url = f"{'https' if tls_files else 'http'}://{_shown_host(config)}:{self._socket.getsockname()[1]}/"
        self._journal, self._energy = journal, energy
        self._station: StationControl
        self._sidecar: Sidecar
        self._started = False
        self._tallies: list[Tally] = []
        self._latest: PartResult | None = None
        self._sent_status: StationStatus | None = None
        self._sent_at = 0.0
        self._next_picture_at = {"any": 0.0, "reject": 0.0}
        self._restarts = 0

    def start(self, station: StationControl) -> None:
        self._station = station
        shared = (self._socket.fileno(),)
        self._sidecar = Sidecar("edgeinspect.web.process", self._settings, self._obey, MAX_WAITING_BYTES, shared)
        self._started = True

    def on_result(self, result: PartResult) -> None:
        """Updates are sent from here when they can be: just after a verdict, there is a gap before the next frame."""
        self._tallies.append(Tally.of(result))
        now = time.monotonic()
        # Rejects have a turn of their own, so that a fast line of good parts does not hide them.
        turn = "any" if result.verdict is Verdict.ACCEPT else "reject"
        if now < self._next_picture_at[turn] or self._sidecar.waiting_bytes > BEHIND_ABOVE_BYTES:
            self._latest = result.without_pictures()
            return
        size_bytes = sum(view.picture.pixels.nbytes for view in result.views if view.picture)
        wait_s = max(UPDATE_EVERY_S, size_bytes / PICTURE_BYTES_PER_S)
        self._next_picture_at["any"] = self._next_picture_at[turn] = now + wait_s
        self._latest = result
        self._send_update(self._station.status())

    def on_status(self, status: StationStatus) -> None:
        sent = self._sent_status
        changed = not sent or (sent.state, sent.faults, sent.recipe) != (status.state, status.faults, status.recipe)
        if changed or time.monotonic() - self._sent_at > 1.5 * UPDATE_EVERY_S:
            self._send_update(status)
        if self._sidecar.restarts != self._restarts:
            self._restarts = self._sidecar.restarts
            self._station.raise_fault(_RESTARTED)

    def close(self) -> None:
        if self._started:
            self._sidecar.close(patience_s=1)
        self._socket.close()

    def _send_update(self, status: StationStatus) -> None:
        update = Update(
            sent_at=time.monotonic(),
            status=status,
            tallies=self._tallies,
            latest=self._latest,
            energy=self._energy.latest_report(sum(status.counts.values())) if self._energy else None,
            losses=asdict(self._journal.losses) if self._journal else None,
        )
        self._tallies, self._latest, self._sent_status, self._sent_at = [], None, status, update.sent_at
        self._sidecar.send(update)

    def _obey(self, request: Request) -> None:
        station = self._station
        actions = {
            "recipe": lambda: station.request_recipe(request.argument),
            "previous_recipe": station.request_previous_recipe,
            "reset_faults": station.reset_faults,
            "start_coil": lambda: station.start_coil(request.argument),
            "picture": lambda: station.latest_frame(request.argument),
        }

        def answer(outcome: Any) -> None:
            try:
                value = outcome()
            except Exception as error:  # Whatever it is, the operator hears of it and later requests are served.
                self._sidecar.send(Answer(request.ticket, error=str(error) or repr(error)))
                return
            if isinstance(value, Future):
                value.add_done_callback(lambda done: answer(done.result))
            else:
                self._sidecar.send(Answer(request.ticket, value))

        answer(actions[request.action])


def _listen(config: PageConfig) -> socket.socket:
    family = socket.AF_INET6 if ip_address(config.host).version == 6 else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family, backlog=128)
    except OSError as error:
        raise SettingError(
            ("page", "port"),
            f"The page cannot listen on {config.host}, port {config.port}: {os.strerror(error.errno or 0)}. "
            "Choose another port with --port or page.port; 0 picks a free one.",
        ) from None


def _shown_host(config: PageConfig) -> str:
    address = ip_address(config.host)
    if address.is_unspecified:
        return config.names[0] if config.names else socket.gethostname()
    return f"[{address}]" if address.version == 6 else config.host


def _read_login(config: PageConfig) -> bytes | None:
    if config.password_file is None:
        return None
    try:
        password = config.password_file.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise SettingError(("page", "password_file"), f"It cannot be read as UTF-8 text: {error}.") from None
    if len(password) < SHORTEST_PASSWORD or "\n" in password:
        remedy = f"Put one line of at least {SHORTEST_PASSWORD} characters in it."
        raise SettingError(("page", "password_file"), f"{config.password_file} holds no usable password. {remedy}")
    return f"{config.user}:{password}".encode()


def _checked_tls_files(config: PageConfig) -> tuple[Path, Path] | None:
    if not config.tls_certificate or not config.tls_key:
        return None
    import ssl

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(config.tls_certificate, config.tls_key, password="")
    except OSError as error:
        remedy = "Give a PEM certificate and its unencrypted key."
        raise SettingError(("page", "tls_certificate"), f"They cannot be loaded: {error}. {remedy}") from None
    return config.tls_certificate.absolute(), config.tls_key.absolute()
