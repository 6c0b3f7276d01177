"""The station's end of the operator's page. The page itself is served by a process of its own."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from edgeinspect.config import loading
from edgeinspect.config.loading import Config
from edgeinspect.config.page import PageConfig
from edgeinspect.core.status import Fault, Listener, StationControl, StationStatus
from edgeinspect.core.verdicts import PartResult, Verdict
from edgeinspect.records.energy import EnergyMeter
from edgeinspect.records.journal import Journal
from edgeinspect.system.sidecar import Sidecar
from edgeinspect.web.coils import CoilHistory
from edgeinspect.web.listening import PageSocket
from edgeinspect.web.messages import REJECTS_LISTED, Answer, History, PageSettings, PartSummary, Request, Update
from edgeinspect.web.picture_pacer import PicturePacer

UPDATE_EVERY_S = 0.3
BEHIND_ABOVE_BYTES = 2**20
"""While this much waits for the page, it is sent no more pictures, so that the counts always have room."""
MAX_WAITING_BYTES = 128 * 2**20

_EXPIRED = "The request reached the station too late, so nothing was changed. Look at its state, and try again."
_RESTARTED = Fault(
    "page_restarted",
    "The page's process ended and was started again. Its charts begin anew.",
    "Inspection was not disturbed. The station's log has the cause.",
    stops_line=False,
    latched=True,
)


class OperatorPage(Listener):
    def __init__(
        self,
        config: PageConfig,
        journal: Journal | None = None,
        energy: EnergyMeter | None = None,
        coil_folders: Iterable[Path] = (),
        config_path: Path | None = None,
        load_config: Callable[[], Config] | None = None,
    ) -> None:
        """`load_config` reads the file at `config_path` again, with the command's options, after the page edits it."""
        listening = PageSocket(config, config_path)
        self._socket, self.url = listening.socket, listening.url
        self.certificate = listening.tls_files and listening.tls_files[0]
        self._load_config = load_config or partial(loading.load_config, config_path)
        folder = journal.folder.absolute() if journal else None
        keeps_pictures = journal is not None and journal.keeps_pictures
        maps = tuple(path.absolute() for path in coil_folders)
        self._settings = PageSettings(
            self._socket.fileno(),
            listening.login,
            config.names,
            listening.tls_files,
            folder,
            keeps_pictures,
            maps,
            config.shifts,
            time.monotonic(),
            config_path and config_path.absolute(),
        )
        self._journal, self._energy = journal, energy
        self._station: StationControl
        self._sidecar: Sidecar
        self._started = False
        self._parts: list[PartSummary] = []
        self._rejects: deque[PartSummary] = deque(maxlen=REJECTS_LISTED)
        self._last_part: PartResult | None = None
        self._last_reject: PartResult | None = None
        self._coil: CoilHistory | None = None
        self._history_due = True
        self._sent_status: StationStatus | None = None
        self._sent_at = 0.0
        self._pacer = PicturePacer()
        self._restarts = 0

    def start(self, station: StationControl) -> None:
        self._station = station
        shared = (self._socket.fileno(),)
        self._sidecar = Sidecar(
            "edgeinspect.web.process", self._settings, self._handle_request, MAX_WAITING_BYTES, shared
        )
        self._started = True

    def on_result(self, result: PartResult) -> None:
        """Sends an update when a picture is due, since there is a gap between a verdict and the next frame."""
        part = PartSummary.of(result)
        self._parts.append(part)
        self._last_part = result.without_pictures()
        if result.verdict is not Verdict.ACCEPT:
            self._rejects.append(part)
            self._last_reject = self._last_part
        if part.strip:
            if self._coil is None or not self._coil.continues_with(part, part.strip):
                self._coil = CoilHistory.starting_with(part, part.strip)
            self._coil.add(part, part.strip)
        self._pacer.offer(result)
        if with_pictures := self._take_pictures():
            self._send_update(self._station.status(), with_pictures)

    def on_status(self, status: StationStatus) -> None:
        if self._sidecar.restarts != self._restarts:
            self._restarts, self._history_due = self._sidecar.restarts, True
            self._station.raise_fault(_RESTARTED)
        sent = self._sent_status
        changed = not sent or (sent.state, sent.faults, sent.recipe) != (status.state, status.faults, status.recipe)
        # No later verdict will send the pictures of a last part that came too soon after the one before.
        with_pictures = self._take_pictures(overdue_s=UPDATE_EVERY_S / 2)
        if changed or with_pictures or time.monotonic() - self._sent_at > UPDATE_EVERY_S:
            self._send_update(status, with_pictures)

    def close(self) -> None:
        self._pacer.release()
        if self._started:
            self._sidecar.close(timeout_s=1)
        self._socket.close()

    def _take_pictures(self, overdue_s: float = 0) -> PartResult | None:
        if self._sidecar.waiting_bytes > BEHIND_ABOVE_BYTES:
            self._pacer.release()
        return self._pacer.take(time.monotonic(), overdue_s)

    def _send_update(self, status: StationStatus, with_pictures: PartResult | None) -> None:
        history = None
        if self._history_due:
            history = History(list(self._rejects), self._last_part, self._last_reject, self._coil)
        update = Update(
            sent_at=time.monotonic(),
            status=status,
            parts=self._parts,
            latest=self._last_part if self._parts else None,
            last_reject=self._last_reject if any(part.verdict != Verdict.ACCEPT for part in self._parts) else None,
            with_pictures=with_pictures,
            energy=self._energy.latest_report(sum(status.counts.values())) if self._energy else None,
            losses=asdict(self._journal.losses) if self._journal else None,
            history=history,
        )
        self._parts, self._sent_status, self._sent_at = [], status, update.sent_at
        self._history_due = not self._sidecar.send(update)

    def _handle_request(self, request: Request) -> None:
        if time.monotonic() > request.expires_at:
            self._sidecar.send(Answer(request.ticket, error=_EXPIRED))
            return
        station, by = self._station, request.by
        actions = {
            "recipe": lambda: station.request_recipe(request.argument, by=by),
            "previous_recipe": lambda: station.request_previous_recipe(by=by),
            "reload": lambda: station.reload(self._load_config, by=by),
            "pause": lambda: station.pause(request.argument, by=by),
            "reset_faults": lambda: station.reset_faults(by=by),
            "start_coil": lambda: station.start_coil(request.argument, by=by),
            "picture": lambda: station.latest_frame(request.argument),
        }

        def answer(outcome: Any) -> None:
            try:
                value = outcome()
            except Exception as error:  # Whatever it is, the operator hears of it and later requests are served.
                self._sidecar.send(Answer(request.ticket, error=str(error) or repr(error)))
                return
            if isinstance(value, Future):
                self._sidecar.send(Answer(request.ticket, final=False))
                value.add_done_callback(lambda done: answer(done.result))
            else:
                self._sidecar.send(Answer(request.ticket, value))

        answer(actions[request.action])
