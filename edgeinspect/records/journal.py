"""Keeps a record of every part, and never makes a verdict wait for the disk."""

import logging
import threading
import time
from dataclasses import asdict, dataclass, replace
from itertools import takewhile

from edgeinspect.config.records import RecordsConfig
from edgeinspect.core.errors import SettingError
from edgeinspect.core.status import Event, Fault, Listener, StationControl, StationStatus
from edgeinspect.core.verdicts import PartResult, Verdict
from edgeinspect.records.picture_store import Pace
from edgeinspect.records.row_writer import NEWEST_PARTS_KEPT, RowWriter
from edgeinspect.records.rows import to_row
from edgeinspect.system.priority import CoreShare
from edgeinspect.system.sidecar import Sidecar

MAX_WAITING_PICTURE_BYTES = 256 * 2**20
BUSY_ABOVE_CORE_SHARE = 1 / 3
"""A station that uses more of its cores has its pictures written uncompressed."""
BEHIND_AFTER_S = 5.0
CLOSE_TIMEOUT_S = 10.0
LOSS_EVENT_EVERY_S = 60.0
RECORDS_REPLACED = "records_replaced"

_OVER_QUOTA = Fault(
    "records_over_quota",
    f"Reviewed parts and events fill records.journal_gb, so only the newest {NEWEST_PARTS_KEPT} other parts are kept.",
    "Inspection goes on. Raise the quota, or take reviews back with `edgeinspect records --mark none`.",
    stops_line=False,
)

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Losses:
    """These count what should have been recorded since the start, and was not."""

    parts: int = 0
    pictures: int = 0
    """This counts the parts whose pictures were lost."""
    events: int = 0

    def __str__(self) -> str:
        return f"Not recorded: {self.parts} parts, the pictures of {self.pictures} parts, and {self.events} events."


class Journal(Listener):
    """Records parts and events. With `blocking`, as for files, a verdict may wait so that no picture is dropped."""

    def __init__(self, config: RecordsConfig, *, blocking: bool = False, from_files: bool = False) -> None:
        self.folder = config.folder
        self.keeps_pictures = config.pictures_gb > 0
        self.losses = Losses()
        self.shortfall: str | None = None
        """Once it is closed, this says how many parts were not recorded, and why."""
        self._config = config
        self._blocking = blocking
        self._from_files = from_files
        self._station_name = ""
        self._station: StationControl
        self._rows: RowWriter
        self._pictures: Sidecar | None = None
        self._pending_pictures: dict[int, None] = {}
        self._lock = threading.Lock()
        self._core_share = CoreShare()
        self._accepted_since_sample = {True: 0, False: 0}
        self._unreported_cause: str | None = None
        self._logged_losses, self._logged_at = Losses(), -LOSS_EVENT_EVERY_S
        self._started = False

    def start(self, station: StationControl) -> None:
        self._station, self._station_name = station, station.status().name
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._rows = RowWriter(self.folder, self._config.journal_gb * 1e9)
        except OSError as error:
            remedy = "Choose another folder, or let this user write to it."
            raise SettingError(("records", "folder"), f"{self.folder}: {error.strerror}. {remedy}") from None
        self._started = True
        if self._config.pictures_gb:
            settings = (self.folder.absolute(), self._config.pictures_gb * 1e9, not self._blocking)
            self._pictures = Sidecar(
                "edgeinspect.records.picture_store", settings, self._on_pictures_done, MAX_WAITING_PICTURE_BYTES
            )

    def next_part_number(self) -> int:
        return self._rows.part_numbers.take()

    def on_result(self, result: PartResult) -> None:
        if not self._rows.add_part(to_row(result, self._station_name, from_files=self._from_files), result.recipe):
            self._count_loss("the journal's memory is full", parts=1)
        if self._wants_pictures(result):
            self._send_pictures(result)

    def on_event(self, event: Event) -> None:
        if not self._rows.add_event(event.kind, event.message, event.details):
            self._count_loss("the journal's memory is full", events=1)

    def on_status(self, status: StationStatus) -> None:
        """Raises the journal's faults. The writing threads cannot, since they may be stuck on the disk."""
        self._core_share.update()
        raised = {fault.code for fault in status.faults}
        behind = self._rows.behind_s > BEHIND_AFTER_S or (self._rows.error and self._rows.behind_s > 1)
        if behind and "records_delayed" not in raised:
            self._warn("records_delayed", f"Records wait in memory: {self._rows.error or 'the disk does not answer'}.")
        elif not behind and "records_delayed" in raised:
            self._station.clear_fault("records_delayed")
        if self._rows.over_quota and _OVER_QUOTA.code not in raised:
            self._station.raise_fault(_OVER_QUOTA)
        elif not self._rows.over_quota and _OVER_QUOTA.code in raised:
            self._station.clear_fault(_OVER_QUOTA.code)
        while self._rows.notices:
            notice = self._rows.notices.popleft()
            if RECORDS_REPLACED in raised:  # A fault that is already raised is not announced again.
                log.warning("%s", notice)
            remedy = "Inspection and recording go on. Stop the station before you move or restore its records."
            self._station.raise_fault(Fault(RECORDS_REPLACED, notice, remedy, stops_line=False, latched=True))
            raised.add(RECORDS_REPLACED)
        cause, self._unreported_cause = self._unreported_cause, None
        if cause and "records_lost" not in raised:
            self._warn("records_lost", f"Some pictures or records were not kept: {cause}.", latched=True)
        if time.monotonic() - self._logged_at > LOSS_EVENT_EVERY_S:
            self._log_losses()

    def close(self) -> None:
        if not self._started:
            return
        self._started = False
        if self._pictures:
            self._pictures.close(CLOSE_TIMEOUT_S)
            self._drop_pending_pictures()
        self._log_losses()
        self.losses.parts += self._rows.close(CLOSE_TIMEOUT_S)
        for notice in self._rows.notices:
            log.warning("%s", notice)
        if self.losses != Losses():
            log.warning("%s Check %s and its disk.", self.losses, self.folder)
        if self.losses.parts:
            cause = self._rows.error or "the disk is too slow"
            self.shortfall = f"{self.losses.parts} parts were not recorded in {self.folder}: {cause}."

    def _wants_pictures(self, result: PartResult) -> bool:
        if not self._pictures or not any(view.picture for view in result.views):
            return False
        if result.verdict is not Verdict.ACCEPT:
            return True
        if not self._config.accepted_every:
            return False
        # Accepted parts on which a defect was found teach the most, so they are sampled ten times as often.
        marked = any(label not in result.recipe.components for view in result.views for label in view.detections.labels)
        seen = self._accepted_since_sample[marked]
        self._accepted_since_sample[marked] = (seen + 1) % max(self._config.accepted_every // (10 if marked else 1), 1)
        return seen == 0

    def _send_pictures(self, result: PartResult) -> None:
        assert self._pictures
        behind = self._pictures.waiting_bytes >= MAX_WAITING_PICTURE_BYTES / 8
        busy = self._core_share.latest > BUSY_ABOVE_CORE_SHARE
        pace = Pace(compress=self._blocking or not (behind or busy), in_spare_time=not (self._blocking or behind))
        message = (result.part, [view.picture for view in result.views], pace)
        with self._lock:
            self._pending_pictures[result.part] = None
        if self._rows.behind_s < BEHIND_AFTER_S and self._pictures.send(message, wait_s=2 if self._blocking else 0):
            return
        with self._lock:
            del self._pending_pictures[result.part]
        self._count_loss(self._rows.error or "pictures come faster than they can be written", pictures=1)

    def _on_pictures_done(self, reply: tuple[int, list[int], str | None]) -> None:
        part, expired, error = reply
        self._drop_pending_pictures(before=part)
        if error:
            self._count_loss(error, pictures=1)
        else:
            self._rows.mark_pictured([part], True)
        if expired:
            self._rows.mark_pictured(expired, False)

    def _drop_pending_pictures(self, before: int = 0) -> None:
        """Counts as lost the pictures sent `before` this part, or else all. Replies come in order, so none follows."""
        with self._lock:
            lost = list(takewhile(lambda part: part != before, self._pending_pictures))
            for part in (*lost, before):
                self._pending_pictures.pop(part, None)
        if lost:
            self._count_loss("the process that writes pictures ended", pictures=len(lost))

    def _count_loss(self, cause: str, parts: int = 0, pictures: int = 0, events: int = 0) -> None:
        with self._lock:
            self.losses.parts += parts
            self.losses.pictures += pictures
            self.losses.events += events
        self._unreported_cause = cause

    def _log_losses(self) -> None:
        losses = replace(self.losses)
        if losses != self._logged_losses and self._rows.add_event("loss", str(losses), asdict(losses)):
            self._logged_losses, self._logged_at = losses, time.monotonic()

    def _warn(self, code: str, message: str, latched: bool = False) -> None:
        remedy = f"Inspection goes on. Check the free space, speed and permissions of {self.folder}."
        self._station.raise_fault(Fault(code, message, remedy, stops_line=False, latched=latched))
