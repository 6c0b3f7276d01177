"""Finds cameras. Only a camera that is named by its address is found without a broadcast."""

from dataclasses import dataclass
from ipaddress import IPv4Address

from edgeinspect.sources.aravis.library import aravis
from edgeinspect.sources.camera import FoundCamera, choose_camera


@dataclass(frozen=True)
class AravisDevice(FoundCamera):
    address: str | None
    """The IP address of a GigE camera."""
    aravis_id: bytes = b""


def list_cameras() -> list[AravisDevice]:
    """Lists them by serial number, so that `genicam0` is the same camera after a restart."""
    arv, found = aravis(), []
    arv.update_device_list()
    for index in range(arv.get_n_devices()):
        serial, vendor, model, protocol, address = (
            (getattr(arv, f"get_device_{fact}")(index) or b"").decode(errors="replace")
            for fact in ("serial_nbr", "vendor", "model", "protocol", "address")
        )
        gige = protocol == "GigEVision"
        transport, aravis_id = f"GigE Vision, {address}" if gige else "USB3 Vision", arv.get_device_id(index)
        name = f"genicam:{''.join(serial.split())}"
        found.append(AravisDevice(name, f"{vendor} {model}", transport, address if gige else None, aravis_id))
    return sorted(found, key=lambda camera: camera.device)


def find_camera(device: str) -> AravisDevice:
    """`device` is `genicam0`, `genicam:SERIAL` or `genicam:ADDRESS`."""
    try:
        return AravisDevice(device, "", "GigE Vision", str(IPv4Address(device.partition(":")[2])))
    except ValueError:
        pass
    return choose_camera(device, list_cameras())
