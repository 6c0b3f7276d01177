"""Builds the PLC links, wires and MQTT publisher that the config's `line` section names."""

from edgeinspect.config.line import LineConfig
from edgeinspect.core.errors import import_extra
from edgeinspect.core.status import Listener
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.transports import build_transport
from edgeinspect.line.wires.camera import CameraLines
from edgeinspect.line.wires.driver import WireDriver


def line_listeners(config: LineConfig) -> list[Listener]:
    """Returns the listeners, the most urgent first. Nothing is opened until a listener is started."""
    listeners = _wire_listeners(config)
    if config.plcs:
        link = PlcLink(config.handshake)
        listeners += [link, *(build_transport(section, plc, link) for section, plc in config.plcs.items())]
    if config.mqtt:
        listeners.append(import_extra("edgeinspect.line.mqtt", "mqtt").MqttPublisher(config.mqtt))
    return listeners


def _wire_listeners(config: LineConfig) -> list[Listener]:
    drivers, inputs = [], []
    if config.camera_output:
        drivers.append(WireDriver("camera_output", config.camera_output, CameraLines(config.camera_output)))
    if config.gpio:
        gpio = import_extra("edgeinspect.line.wires.gpio", "gpio")
        if config.gpio.outputs:
            drivers.append(WireDriver("gpio", config.gpio, gpio.GpioLines(config.gpio)))
        if config.gpio.inputs:
            inputs.append(gpio.GpioInputs(config.gpio, [driver.on_encoder for driver in drivers]))
    return [*drivers, *inputs]
