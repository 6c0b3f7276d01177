"""These settings are for the operator's page."""

from datetime import datetime
from ipaddress import ip_address
from typing import Annotated

from pydantic import Field, field_validator, model_validator

from edgeinspect.config.section import ConfigPath, Section

MOST_SHIFTS = 8


class PageConfig(Section):
    """This section says where the page listens, and who may see it."""

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8080
    """Port 0 picks a free one."""
    user: Annotated[str, Field(pattern=r"^[^:]+$")] = "operator"
    password_file: ConfigPath | None = None
    names: tuple[str, ...] = ()
    """Browsers may reach the station by these host names, besides its addresses and its own host name."""
    tls_certificate: ConfigPath | None = None
    tls_key: ConfigPath | None = None
    shifts: dict[str, str] = Field(default_factory=lambda: {"1": "06:00", "2": "14:00", "3": "22:00"})
    """This maps each shift's name to the time of day at which it starts. It lasts until the next one starts."""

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
        if self.password_file is None and (self.names or not ip_address(self.host).is_loopback):
            raise ValueError("a page that other machines can reach needs a login. Add password_file.")
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("give both tls_certificate and tls_key, or neither.")
        return self
