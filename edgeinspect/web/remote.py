"""Sends requests from the page's process to the station, and waits for the answers."""

import asyncio
import time
from collections.abc import Callable
from itertools import count
from math import inf
from typing import Any

from starlette.exceptions import HTTPException

from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import ConfigError
from edgeinspect.system.sidecar import StationLink
from edgeinspect.web.messages import Action, Answer, Request

REQUEST_EXPIRES_S = 2.0
FIRST_ANSWER_TIMEOUT_S = 5.0
LONG_REQUEST_TIMEOUT_S = 300


class RemoteStation:
    def __init__(self, link: StationLink) -> None:
        self._link = link
        # An answer may outlive the process that asked, and must not match a later process's ticket.
        self._tickets = count(time.monotonic_ns())
        self._waiting: dict[int, asyncio.Queue[Answer]] = {}

    async def ask(self, action: Action, argument: Any = None, asked_at: float = inf, actor: Actor | None = None) -> Any:
        """Returns the station's answer. `asked_at` is when the user asked, if that was earlier than now."""
        ticket = next(self._tickets)
        answers = self._waiting[ticket] = asyncio.Queue()
        expires_at = min(asked_at, time.monotonic()) + REQUEST_EXPIRES_S
        try:
            await asyncio.to_thread(self._link.reply, Request(ticket, action, argument, expires_at, actor))
            answer = await asyncio.wait_for(answers.get(), FIRST_ANSWER_TIMEOUT_S)
            while not answer.final:
                answer = await asyncio.wait_for(answers.get(), LONG_REQUEST_TIMEOUT_S)
        except asyncio.TimeoutError:
            raise HTTPException(504, "The station has not answered. Look at its state before trying again.") from None
        finally:
            del self._waiting[ticket]
        if answer.error:
            raise HTTPException(409, answer.error)
        return answer.value

    def reloader(self, actor: Actor) -> Callable[[], object]:
        """Returns a function that makes the station read its config again. It blocks, so call it on another thread."""
        loop = asyncio.get_running_loop()

        def reload() -> object:
            try:
                return asyncio.run_coroutine_threadsafe(self.ask("reload", actor=actor), loop).result()
            except HTTPException as refusal:
                raise ConfigError(refusal.detail) from None

        return reload

    def answered(self, answer: Answer) -> None:
        if answer.ticket in self._waiting:
            self._waiting[answer.ticket].put_nowait(answer)
