"""An engine that loads may still no longer be what its user thinks."""

import hashlib
import logging
from pathlib import Path

from edgeinspect.core.errors import ModelError
from edgeinspect.inference.backends import BACKENDS, backend_module
from edgeinspect.inference.model_file import ModelFile

log = logging.getLogger(__name__)


def check_freshness(engine: ModelFile) -> None:
    """Warns of a change in the model, library or device since the build. Raises ModelError if results may be wrong."""
    if (record := engine.record) is None:
        return
    module = backend_module(record.backend)
    version, device = module.library_version(), module.device_name()
    changes = []
    if file_sha256(Path(record.model)) not in (None, record.model_sha256):
        changes.append(f"{record.model} has changed since")
    if (record.library_version, record.device) != (version, device):
        built = f"{record.backend} {record.library_version} on {record.device}"
        changes.append(f"it was built with {built}, and this is {version} on {device}")
    if not changes:
        return
    message = f"{engine.path} is stale: {'; '.join(changes)}. Rebuild it: {record.rebuild_command(engine.path)}"
    # Weights scaled for one processor's 8-bit arithmetic can overflow on another's, and quietly lose defects.
    if record.precision == "int8" and record.device != device and not BACKENDS[record.backend].on_gpu:
        raise ModelError(message)
    log.warning("%s", message)


def file_sha256(path: Path) -> str | None:
    """Returns the file's SHA-256, or None if it cannot be read."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
    except OSError:
        return None
