"""A recipe's versions, and the station's backup, over HTTP."""

import asyncio
import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import Field
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from edgeinspect.app.backup.contents import MAX_BYTES
from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import ConfigError, EdgeInspectError
from edgeinspect.web.access import engineer
from edgeinspect.web.replies import Input, Json, body_of, query_of

# The zip file's own list of names comes on top of its contents.
RESTORE_UPLOAD = {"/api/restore": MAX_BYTES + 50 * 10**6}
_MISSING_FILES_NAMED = 10


class _Recipe(Input):
    number: Annotated[int, Field(ge=1, le=65535)]


class _Version(_Recipe):
    checksum: Annotated[str, Field(pattern=r"^[0-9a-f]{8,64}$")]


class ConfigApi:
    """Its work loads models, so those modules are imported only when they are first needed."""

    def __init__(self, config_path: Path | None, reloader: Callable[[Actor], Callable[[], object]]) -> None:
        """`reloader` gives the function that puts a changed config to work."""
        self._config_path, self._reloader = config_path, reloader
        self.routes = [
            Route("/api/versions", self._versions),
            Route("/api/versions/back", self._go_back, methods=["POST"]),
            Route("/api/backup", self._backup),
            Route("/api/restore", self._restore, methods=["POST"]),
        ]

    @property
    def _path(self) -> Path:
        if self._config_path is None:
            raise HTTPException(404, "This station runs without a config file.")
        return self._config_path

    def _versions(self, request: Request) -> Response:
        from edgeinspect.app.recipe_versions import versions

        found = versions(self._path, query_of(request, _Recipe).number)
        return Json({"versions": [asdict(each) | {"last_used": each.last_used.isoformat()} for each in found]})

    async def _go_back(self, request: Request) -> Response:
        by, version = engineer(request), await body_of(request, _Version)
        reload = self._reloader(by)

        def go() -> Response:
            from edgeinspect.app.recipe_versions import go_back

            try:
                return Json({"recipe": asdict(go_back(self._path, version.number, version.checksum, by, reload))})
            except EdgeInspectError as error:
                raise HTTPException(409, str(error)) from None

        return await asyncio.to_thread(go)

    def _backup(self, request: Request) -> Response:
        from edgeinspect.app.backup.packing import write_backup

        engineer(request)
        folder = self._scratch_folder()
        try:
            backup = write_backup(self._path, folder / "backup.zip")
        except BaseException:
            shutil.rmtree(folder)
            raise
        return FileResponse(
            folder / "backup.zip",
            headers={
                "X-Missing-Files": json.dumps(backup.missing[:_MISSING_FILES_NAMED]),
                "X-Without-Pictures": json.dumps(backup.without_pictures[:_MISSING_FILES_NAMED]),
            },
            filename=f"backup-{datetime.now():%Y%m%d-%H%M%S}.zip",
            background=BackgroundTask(shutil.rmtree, folder),
        )

    async def _restore(self, request: Request) -> Response:
        by, folder = engineer(request), self._scratch_folder()
        reload = self._reloader(by)

        def restore() -> Response:
            from edgeinspect.app.backup.restoring import restore_backup

            restored, not_live = restore_backup(folder / "backup.zip", self._path, by), None
            try:
                reload()
            except ConfigError as error:
                not_live = str(error)
            return Json(asdict(restored) | {"needs_restart": not_live})

        try:
            with (folder / "backup.zip").open("wb") as file:
                async for chunk in request.stream():
                    await asyncio.to_thread(file.write, chunk)
            return await asyncio.to_thread(restore)
        finally:
            shutil.rmtree(folder)

    def _scratch_folder(self) -> Path:
        """It lies beside the config, since /tmp may be in memory."""
        return Path(tempfile.mkdtemp(prefix=".backup-", dir=self._path.parent))
