"""These settings are for the operator's page."""

from datetime import datetime
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator, model_validator

from edgeinspect.config.section import ConfigPath, Section

MOST_SHIFTS = 8
NEEDS_LOGIN = "a page that other machines can reach needs a login. Run `edgeinspect users add`, or add password_file"


def users_path(config_path: Path) -> Path:
    return config_path.with_name(f"{config_path.stem}.users.json")


class PageConfig(Section):
    """This section says where the page listens, and who may see it."""

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8080
    """Port 0 picks a free one."""
    user: Annotated[str, Field(pattern=r"^[^:]+$")] = "operator"
    password_file: ConfigPath | None = None
    names: tuple[str, ...] = ()
    """Browsers may reach the station by these host names, besides its addresses and its own host name."""
    https: bool | None = None
    """By default HTTPS is on if the page has a certificate, or listens off loopback."""
    tls_certificate: ConfigPath | None = None
    tls_key: ConfigPath | None = None
    shifts: dict[str, str] = Field(default_factory=lambda: {"1": "06:00", "2": "14:00", "3": "22:00"})
    """This maps each shift's name to the time of day at which it starts. It lasts until the next one starts."""

    @property
    def others_can_reach(self) -> bool:
        return bool(self.names) or not ip_address(self.host).is_loopback

    @property
    def uses_https(self) -> bool:
        by_default = self.tls_certificate is not None or not ip_address(self.host).is_loopback
        return by_default if self.https is None else self.https

    @field_validator("shifts")
    @classmethod
    def _are_times_of_day(cls, shifts: dict[str, str]) -> dict[str, str]:
        try:
            starts = {name: f"{datetime.strptime(start, '%H:%M'):%H:%M}" for name, start in shifts.items()}
        except ValueError:
            raise ValueError("give each shift's start as hours and minutes, such as {Early: 06:00}.") from None
        if not 1 <= len(set(starts.values())) == len(starts) <= MOST_SHIFTS:
            raise ValueError(f"give 1 to {MOST_SHIFTS} shifts, each with its own start.")
        return starts

    @field_validator("host")
    @classmethod
    def _is_an_address(cls, host: str) -> str:
        try:
            return str(ip_address("127.0.0.1" if host.lower() == "localhost" else host))
        except ValueError:
            raise ValueError("must be an IP address of this device, or 0.0.0.0 for all of them.") from None

    @model_validator(mode="after")
    def _is_safe(self) -> "PageConfig":
        if self.https is False and self.tls_certificate:
            raise ValueError("give either tls_certificate or `https: false`.")
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("give both tls_certificate and tls_key, or neither.")
        return self
