"""A built engine on disk: what a back end runs, and a record of how, from what and for which device it was built.

A TensorRT plan is stored bare, so that trtexec loads it, with its record beside it in NAME.json. Any other engine is
one zip archive that holds the record and the back end's files.
"""

import hashlib
import io
import json
import shlex
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, ValidationError

from edgeinspect.core.errors import ModelError
from edgeinspect.core.lazy_model import LazyModel
from edgeinspect.system.atomic_files import replacing

ONNX_FILE = "model.onnx"
PLAN_FILE = "model.plan"
_RECORD_FILE = "record.json"


class Tensor(LazyModel):
    name: str
    dtype: str
    shape: tuple[int, ...]
    """-1 where the model leaves a size open."""


class EngineRecord(LazyModel):
    model_config = ConfigDict(protected_namespaces=())

    format_version: Literal[1] = 1
    backend: str
    library_version: str
    device: str
    precision: str
    threads: int | None = None
    model: str
    """The path of the ONNX file that it was built from."""
    model_sha256: str
    metadata: dict[str, str]
    """That file's metadata, which names the classes."""
    input: Tensor
    """That file's input."""
    output_names: tuple[str, ...]
    data: str | None = None
    """The path of the pictures that it was calibrated and checked on."""
    config: str | None = None
    """The path of the config that aligned those pictures."""

    def rebuild_arguments(self, engine: Path) -> list[str]:
        words = ["build", self.model, "-o", str(engine), "--backend", self.backend]
        words += ["--config", self.config] if self.config else []
        return [*words, "--precision", self.precision, *(["--data", self.data] if self.data else [])]

    def rebuild_command(self, engine: Path) -> str:
        return shlex.join(["edgeinspect", *self.rebuild_arguments(engine)])


def write_engine(path: Path, record: EngineRecord, files: Mapping[str, bytes]) -> None:
    """Stores an engine. Whenever this fails or is killed, the engine that was at `path` still loads."""
    if PLAN_FILE in files:
        _write_plan(path, record, files[PLAN_FILE])
        return
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in {_RECORD_FILE: record.model_dump_json().encode(), **files}.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def is_archive(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def read_archive(path: Path, content: bytes) -> tuple[EngineRecord, dict[str, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if _RECORD_FILE not in archive.namelist():
                raise ModelError(f"{path} is not an ONNX model or an engine. Export a checkpoint to ONNX first.")
            if sum(entry.file_size for entry in archive.infolist()) > len(content):
                raise ValueError("it would unpack to more than its size, and engines are never compressed")
            files = {name: archive.read(name) for name in archive.namelist()}
        return _record(path, json.loads(files.pop(_RECORD_FILE))), files
    except ModelError:
        raise
    except Exception as error:  # zipfile alone raises half a dozen types on damaged files.
        raise ModelError(f"{path} is damaged ({error}). Make it again with `edgeinspect build`.") from error


def read_plan_record(path: Path, plan_sha256: str) -> EngineRecord | None:
    """The record beside a plan, if it has one for exactly these bytes."""
    fields = _plan_records(path).get(plan_sha256)
    return None if fields is None else _record(path, fields)


def plan_targets(path: Path) -> set[tuple[str, str]]:
    """The TensorRT version and the GPU of each record beside a plan, read without the plan itself."""
    records = (fields for fields in _plan_records(path).values() if isinstance(fields, dict))
    return {(str(fields.get("library_version")), str(fields.get("device"))) for fields in records}


def is_plan_name(path: Path) -> bool:
    return path.suffix.lower() == ".plan"


def source_of_plan(path: Path) -> Path | None:
    """The ONNX file of the same name beside a plan, if there is one."""
    source = path.with_suffix(".onnx")
    return source if source.is_file() else None


def plan_build_command(path: Path) -> str:
    return shlex.join(["edgeinspect", "build", str(source_of_plan(path) or "MODEL.onnx"), "-o", str(path)])


def unloadable_plan_message(path: Path, record: EngineRecord | None, here: str, cause: str) -> str:
    if record is None:
        origin, command = "elsewhere", plan_build_command(path)
    else:
        origin, command = f"with TensorRT {record.library_version} on {record.device}", record.rebuild_command(path)
    return (
        f"{path} does not load ({cause}). It was built {origin}, and this is {here}. "
        f"A plan runs only where it was built. Rebuild it: {command}"
    )


def plan_record_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _write_plan(path: Path, record: EngineRecord, plan: bytes) -> None:
    # Two files cannot be replaced at once, so the records, by their plans' SHA-256, also cover the outgoing plan.
    outgoing = hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
    records = {sha256: fields for sha256, fields in _plan_records(path).items() if sha256 == outgoing}
    records[hashlib.sha256(plan).hexdigest()] = record.model_dump(mode="json")
    with replacing(plan_record_path(path)) as scratch:
        scratch.write_text(json.dumps(records, indent=1))
    with replacing(path) as scratch:
        scratch.write_bytes(plan)


def _plan_records(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(plan_record_path(path.resolve()).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError, RecursionError):
        return {}


def _record(path: Path, fields: Any) -> EngineRecord:
    try:
        return EngineRecord.model_validate(fields)
    except ValidationError as error:
        newer = any(problem["loc"] == ("format_version",) for problem in error.errors())
        cause = "was built by a newer edgeinspect" if newer else "has a damaged record"
        raise ModelError(f"{path} {cause}. Make it again with `edgeinspect build`.") from error
