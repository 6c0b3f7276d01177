"""Signals to and from the line."""

import re
from collections.abc import Collection
from ipaddress import IPv4Address, ip_address
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, IPvAnyAddress, IPvAnyNetwork, SecretStr, field_validator, model_validator

from edgeinspect.config.section import ConfigPath, OneOrMore, Section, mistake_at
from edgeinspect.config.wires import CameraOutputConfig, Gate, GpioConfig, OutputWires
from edgeinspect.core.errors import SettingError, did_you_mean

Port = Annotated[int, Field(ge=1, le=65535)]
Server = TypeVar("Server", bound="ServerConfig")


class HandshakeConfig(Section):
    """The handshake, which is the same for every kind of PLC link."""

    result_ack: bool = True
    """When this is off, each result replaces the last. That suits a client that only watches."""
    consecutive_parts: bool = False
    """The PLC's part number counts up by one, so a number that it skips is a lost trigger."""
    timeout_s: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 3
    """A PLC that is silent for this long is lost, and another peer may take its place."""


class PlcConfig(Section):
    """The base of the section of each kind of PLC link."""

    address: IPvAnyAddress
    port: Port

    @property
    def endpoint(self) -> str:
        return f"[{self.address}]:{self.port}" if self.address.version == 6 else f"{self.address}:{self.port}"


class ServerConfig(PlcConfig):
    """A link on which the station listens and the PLC connects."""

    address: IPvAnyAddress = IPv4Address("127.0.0.1")

    def for_local_client(self: Server) -> Server:
        """Returns the config for a client on this device. A server on every address is also on loopback."""
        loopback = ip_address("::1" if self.address.version == 6 else "127.0.0.1")
        return self.model_copy(update={"address": loopback}) if self.address.is_unspecified else self


class ModbusConfig(ServerConfig):
    port: Port = 502
    allowed_peers: OneOrMore[IPvAnyNetwork] = ()
    word_order: Literal["high_first", "low_first"] = "high_first"
    text_order: Literal["high_first", "low_first"] = "high_first"
    """Which byte of a register holds the first of its two characters."""

    @model_validator(mode="after")
    def _secure_off_loopback(self) -> "ModbusConfig":
        if not self.address.is_loopback and not self.allowed_peers:
            raise mistake_at(
                "address", f"Modbus has no login, so on {self.address} it needs allowed_peers: the PLC's address"
            )
        return self


class PolledConfig(PlcConfig):
    """A link on which the station connects to the PLC, and polls its memory."""

    poll_ms: Annotated[float, Field(ge=1, le=50)] = 5

    @property
    def place(self) -> str:
        """Where in the PLC the handshake lies, for messages."""
        raise NotImplementedError

    @field_validator("address")
    @classmethod
    def _one_ipv4_device(cls, address: Any) -> Any:
        if address.version != 4 or address.is_unspecified or address.is_multicast:
            raise ValueError("give the PLC's own IPv4 address")
        return address


class LogixConfig(PolledConfig):
    port: Port = 44818
    slot: Annotated[int, Field(ge=0, le=16)] = 0
    tag: str = "EdgeInspect"
    """The two tags are named this, with `_Controls` and `_Signals` added."""

    @property
    def place(self) -> str:
        return f"{self.tag}_Controls and {self.tag}_Signals"

    @field_validator("tag")
    @classmethod
    def _tag_name(cls, tag: str) -> str:
        if not re.fullmatch(r"(Program:\w{1,40}\.)?[A-Za-z_]\w{0,30}", tag, re.ASCII):
            raise ValueError("give the start of the tags' names, such as Camera1 or Program:Main.Camera1")
        return tag


class S7Config(PolledConfig):
    port: Port = 102
    rack: Annotated[int, Field(ge=0, le=7)] = 0
    slot: Annotated[int, Field(ge=0, le=31)] = 1
    db: Annotated[int, Field(ge=1, le=65535)]
    """The number of the data block. It has no default, since the station writes there."""

    @property
    def place(self) -> str:
        return f"DB{self.db}"

    @field_validator("db", mode="before")
    @classmethod
    def _as_siemens_writes_it(cls, db: Any) -> Any:
        return re.sub(r"(?i)^%?DB ?", "", db) if isinstance(db, str) else db


class Credentials(Section):
    username: Annotated[str, Field(min_length=1)] | None = None
    password: Annotated[SecretStr, Field(min_length=1)] | None = None
    certificate: ConfigPath | None = None
    private_key: ConfigPath | None = None

    @property
    def plain_password(self) -> str | None:
        return self.password.get_secret_value() if self.password else None

    @field_validator("password", mode="before")
    @classmethod
    def _as_typed(cls, password: Any) -> Any:
        if isinstance(password, int | float):
            raise ValueError("put the password in quotes, or YAML reads it as a number")
        return password

    @model_validator(mode="after")
    def _in_pairs(self) -> "Credentials":
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("certificate and private_key go together")
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        return self


class OpcUaConfig(ServerConfig, Credentials):
    port: Port = 4840

    @model_validator(mode="after")
    def _secure_off_loopback(self) -> "OpcUaConfig":
        if self.username and not (self.password and self.certificate):
            raise ValueError("a login needs a password, and a certificate and private_key to encrypt it")
        if not self.address.is_loopback and not self.username:
            raise mistake_at(
                "address", f"on {self.address} OPC UA needs certificate, private_key, username and password"
            )
        return self


class MqttConfig(Credentials):
    host: str = "127.0.0.1"
    port: Port | None = None
    """The default is 8883 with TLS, and 1883 without."""
    tls: bool | None = None
    """TLS is on, unless the broker is on this device and no certificate is named."""
    ca_file: ConfigPath | None = None
    topic: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """The prefix of the topics: `edgeinspect/` and the station's name."""
    queue: Annotated[int, Field(ge=1, le=100_000)] = 1000
    """This many messages are kept through an outage. The oldest go first."""

    @model_validator(mode="after")
    def _usable(self) -> "MqttConfig":
        if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*|([0-9a-fA-F]*:){2,}[0-9a-fA-F]*", self.host):
            raise mistake_at(
                "host", "give the broker's name or address alone. The port and login have keys of their own"
            )
        if re.search(r"^\$|[#+\x00]", self.topic or ""):
            raise mistake_at("topic", "a topic cannot start with $ or hold a wildcard, # or +")
        if self.tls is False and (self.ca_file or self.certificate):
            raise mistake_at("tls", "tls is off, yet a certificate is named. Remove one or the other")
        return self

    @property
    def uses_tls(self) -> bool:
        if self.tls is not None:
            return self.tls
        try:
            local = ip_address(self.host).is_loopback
        except ValueError:
            local = self.host == "localhost"
        return not local or bool(self.ca_file or self.certificate)

    @property
    def broker_port(self) -> int:
        return self.port or (8883 if self.uses_tls else 1883)


class LineConfig(Section):
    simulation: bool = False
    """Lets files, the emulator and demonstration models drive the outputs."""
    handshake: HandshakeConfig = Field(default_factory=HandshakeConfig)
    modbus: ModbusConfig | None = None
    opcua: OpcUaConfig | None = None
    logix: LogixConfig | None = None
    s7: S7Config | None = None
    mqtt: MqttConfig | None = None
    gpio: GpioConfig | None = None
    camera_output: CameraOutputConfig | None = None

    @property
    def plcs(self) -> dict[str, PlcConfig]:
        """The PLC links that are configured, by their section's name."""
        return {name: section for name, section in self if isinstance(section, PlcConfig)}

    @property
    def has_outputs(self) -> bool:
        return any((self.plcs, self.mqtt, self.gpio, self.camera_output))

    @property
    def takes_triggers(self) -> bool:
        return bool(self.plcs or (self.gpio and self.gpio.trigger))

    def check_routes(self, known: Collection[str]) -> None:
        """Parts on a route whose gate is misspelt would go to scrap. Raises a SettingError from the top of the file."""
        for section, wires in self.wire_groups.items():
            for route in wires.routes:
                if route not in known:
                    hint = did_you_mean(route, known) if known else "Give a rule `verdict: rework` and this route."
                    raise SettingError(("line", section, "routes", route), f"no recipe has this route. {hint}")

    @property
    def wire_groups(self) -> dict[str, OutputWires]:
        return {
            name: wires for name, wires in {"gpio": self.gpio, "camera_output": self.camera_output}.items() if wires
        }

    @property
    def gates(self) -> list[Gate]:
        return [gate for wires in self.wire_groups.values() for gate in wires.gates.values()]

    @model_validator(mode="after")
    def _gates_can_work(self) -> "LineConfig":
        if any(gate.delay_counts for gate in self.gates) and not (self.gpio and self.gpio.encoder):
            raise ValueError("delay_counts needs an encoder. Name its line as gpio.encoder")
        if self.gates and not any(wires.accept or wires.scrap for wires in self.wire_groups.values()):
            raise ValueError("with neither an accept nor a scrap line, scrap would leave with the good parts. Add one")
        return self
