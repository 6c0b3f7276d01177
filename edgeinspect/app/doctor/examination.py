"""Runs every check. One that fails never hides the others."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from edgeinspect.app.doctor.board import check_energy, check_power_mode, check_throttling
from edgeinspect.app.doctor.cameras import check_cameras, check_network, check_usb
from edgeinspect.app.doctor.findings import Finding, error, ok, warning
from edgeinspect.app.doctor.host import check_clock, check_disk
from edgeinspect.app.doctor.line import check_gpio, check_line
from edgeinspect.app.doctor.models import check_backends, check_recipes
from edgeinspect.config.loading import Config, default_config, load_config
from edgeinspect.core.errors import EdgeInspectError


def examine(config_path: Path | None, root: Path = Path("/")) -> Iterator[tuple[str, Finding]]:
    """Yields findings with their topics. With a config that cannot be read, the device is still checked."""
    config = None
    try:
        config = load_config(config_path)
    except (EdgeInspectError, OSError) as problem:
        yield "config", error(str(problem))
    else:
        found = ok(f"{config.path} is sound.")
        yield "config", found if config.path else warning("There is no config.", "Write one with `edgeinspect init`.")
    for topic, check in (_device_checks(config or default_config(), root) | _config_checks(config, root)).items():
        yield from ((topic, finding) for finding in dict.fromkeys(_guarded(check)))


def service_is_running(root: Path) -> bool:
    # systemd keeps this folder for as long as the service runs.
    return (root / "run/edgeinspect").exists()


def _device_checks(config: Config, root: Path) -> dict[str, Iterable[Finding]]:
    return {
        "usb": check_usb(root),
        "network": check_network(root),
        "gpio": check_gpio(config.line.gpio),
        "backends": check_backends(),
        "power_mode": check_power_mode(root),
        "throttling": check_throttling(root),
        "energy": check_energy(config.energy, root),
        "clock": check_clock(),
    }


def _config_checks(config: Config | None, root: Path) -> dict[str, Iterable[Finding]]:
    if config is None:
        return {}
    in_use = service_is_running(root)
    return {
        "disk": check_disk(config.records),
        "camera": check_cameras(config, in_use=in_use),
        "model": check_recipes(config) if config.path else (),
        "line": check_line(config.line, in_use=in_use),
    }


def _guarded(check: Iterable[Finding]) -> Iterator[Finding]:
    try:
        yield from check
    except EdgeInspectError as problem:
        yield error(str(problem))
    except Exception as problem:  # A driver or a board that behaves as none has before.
        yield error(f"This check failed: {problem!r}.")
