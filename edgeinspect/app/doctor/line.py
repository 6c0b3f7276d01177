"""The line's wires and connections. Nothing here changes an output."""

import socket
from collections.abc import Iterator

from edgeinspect.app.doctor.findings import Finding, error, ok, warning
from edgeinspect.config.line import LineConfig, MqttConfig
from edgeinspect.config.wires import GpioConfig
from edgeinspect.core.errors import ConfigError, EdgeInspectError, import_extra
from edgeinspect.line.listeners import line_listeners
from edgeinspect.line.plc.transports import Transport

BROKER_TIMEOUT_S = 3


def check_gpio(config: GpioConfig | None) -> Iterator[Finding]:
    try:
        gpio = import_extra("edgeinspect.line.wires.gpio_chips", "gpio")
        chips = gpio.list_chips()
    except EdgeInspectError as problem:
        yield error(str(problem)) if config else ok("The config uses no GPIO.")
        return
    if chips or config is None:
        yield ok(f"Chips: {', '.join(f'{chip.label} ({len(chip.line_names)} lines)' for chip in chips) or 'none'}.")
    for name, wire in config.wires.items() if config else ():
        try:
            chip, offset = gpio.find_line(chips, config and config.chip, wire.line)
            gpio.check_pull(chip, name, wire)
        except EdgeInspectError as problem:
            yield error(str(problem))
            continue
        place, holder = f"{name} is offset {offset} of {chip.label}", chip.holders.get(offset, gpio.CONSUMER)
        if holder == gpio.CONSUMER:
            yield ok(f"{place}.")
        else:
            yield error(f"{place}, which {holder} holds.", "Choose another line, or switch that function off.")


def check_line(config: LineConfig, *, in_use: bool) -> Iterator[Finding]:
    if not config.has_outputs:
        yield ok("The config drives no line.")
        return
    listeners = line_listeners(config)
    if config.simulation:
        yield warning("line.simulation lets files and the emulator move gates.", "Remove it before production.")
    for section, wires in config.wire_groups.items():
        if wires.gates and not (wires.accept and wires.heartbeat):
            message = f"On line.{section} alone, a station that has died looks like one that passes every part."
            yield warning(message, "Wire accept and heartbeat, and let a part through only on both.")
    for transport in listeners:
        if isinstance(transport, Transport):
            yield from _check_plc(transport, in_use=in_use)
    if config.mqtt:
        yield _check_broker(config.mqtt)


def _check_plc(transport: Transport, *, in_use: bool) -> Iterator[Finding]:
    try:
        yield from map(ok, transport.check(in_use=in_use))
    except ConfigError as problem:
        yield error(str(problem))
    except EdgeInspectError as problem:
        # The service may open a low port where its user, by hand, may not.
        yield (warning if isinstance(problem.__cause__, PermissionError) else error)(str(problem))


def _check_broker(config: MqttConfig) -> Finding:
    mqtt = import_extra("edgeinspect.line.mqtt", "mqtt")
    context = mqtt.tls_context(config) if config.uses_tls else None
    broker = f"The MQTT broker {config.host}, port {config.broker_port},"
    try:
        with socket.create_connection((config.host, config.broker_port), BROKER_TIMEOUT_S) as connection:
            if context:
                context.wrap_socket(connection, server_hostname=config.host).close()
    except OSError as problem:
        message = f"{broker} gets no results: {mqtt.connection_problem(problem)}."
        return warning(message, "Check line.mqtt's host, port, tls and ca_file.")
    return ok(f"{broker} answers{' over TLS' if context else ''}.")
