"""Stand-ins for Basler's camera families, from its parameter reference and from feature files that real cameras saved.

Each has a real GenApi node map, so ranges, locks, selectors and `.pfs` files behave as they do in pylon.
"""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
from pypylon import genicam

_GUID = "1F3C6A72-7842-4edd-9130-E2E90A2058BA"
_ROOT = (
    '<RegisterDescription ModelName="StandIn" VendorName="None" StandardNameSpace="None" SchemaMajorVersion="1" '
    'SchemaMinorVersion="1" SchemaSubMinorVersion="0" MajorVersion="1" MinorVersion="0" SubMinorVersion="0" '
    f'ProductGuid="{_GUID}" VersionGuid="{_GUID}" xmlns="http://www.genicam.org/GenApi/Version_1_1">'
    '<Category Name="Root"/>{}</RegisterDescription>'
)
AUTOMATIC = ("Continuous", "Off", "Once")


def integer(name, value, least, most, step=1, *, locked_by=None):
    lock = f"<pIsLocked>{locked_by}</pIsLocked>" if locked_by else ""
    limits = f"<Min>{least}</Min><Max>{most}</Max><Inc>{step}</Inc>"
    return f'<Integer Name="{name}">{lock}<Value>{value}</Value>{limits}</Integer>'


def number(name, value, least, most):
    return f'<Float Name="{name}"><Value>{value}</Value><Min>{least}</Min><Max>{most}</Max></Float>'


def switch(name):
    return f'<Boolean Name="{name}"><pValue>{name}Value</pValue></Boolean>' + integer(f"{name}Value", 0, 0, 1)


def choice(name, *entries, selector=None):
    """It starts at the first entry. With a selector, it has one value for each of that one's entries."""
    listed = "".join(f'<EnumEntry Name="{entry}"><Value>{n}</Value></EnumEntry>' for n, entry in enumerate(entries))
    value = "<Value>0</Value>"
    if selector:
        values = "".join(f'<ValueIndexed Index="{n}">0</ValueIndexed>' for n in range(10))
        value = f"<pIndex>{selector}Value</pIndex>{values}<ValueDefault>0</ValueDefault>"
    return (
        f'<Enumeration Name="{name}">{listed}<pValue>{name}Value</pValue></Enumeration>'
        f'<Integer Name="{name}Value">{value}</Integer>'
    )


def _common(triggers, lines, formats):
    return [
        integer("Width", 128, 16, 2048, 16),
        integer("Height", 96, 1, 2048),
        choice("PixelFormat", "Mono8", *formats),
        choice("AcquisitionMode", "Continuous", "SingleFrame"),
        choice("ExposureAuto", *AUTOMATIC),
        choice("GainAuto", *AUTOMATIC),
        choice("TriggerSelector", *triggers),
        choice("TriggerMode", "Off", "On", selector="TriggerSelector"),
        choice("TriggerSource", "Software", *lines, selector="TriggerSelector"),
        choice("TriggerActivation", "RisingEdge", "FallingEdge", selector="TriggerSelector"),
        choice("LineSelector", *lines),
    ]


_OFFSETS = [integer(f"Offset{axis}", 0, 0, 1024, 2) for axis in "XY"]
_CENTRED_OFFSETS = [
    switch(f"Center{axis}") + integer(f"Offset{axis}", 0, 0, 1024, 2, locked_by=f"Center{axis}Value") for axis in "XY"
]
_EXPOSURE_AND_GAIN = [number("ExposureTime", 5000, 10, 1e6), number("Gain", 0, 0, 24)]
_RATE = [switch("AcquisitionFrameRateEnable"), number("AcquisitionFrameRate", 100, 0.1, 1e6)]
_BURST = integer("AcquisitionBurstFrameCount", 1, 1, 255)


def _gige(tick_hz, packet_bytes, link_speed):
    packets = [integer("GevSCPSPacketSize", packet_bytes, 220, 16404, 4), integer("GevSCPD", 0, 0, 1_000_000)]
    return [*packets, integer("GevTimestampTickFrequency", tick_hz, 0, tick_hz), link_speed]


_GIGABIT = integer("DeviceLinkSpeed", 125_000_000, 0, 10**9)


@dataclass(frozen=True)
class Family:
    model: str
    transport: str
    nodes: list[str] = field(repr=False)
    tells_ready: bool = True


FAMILIES = {
    "ace-gige": Family(
        "acA1920-40gc",
        "BaslerGigE",
        [
            *_common(["AcquisitionStart", "FrameStart"], ["Line1", "Line3"], ["BayerRG8", "RGB8Packed"]),
            *_CENTRED_OFFSETS,
            *(number("ExposureTimeAbs", 5000, 34, 1e7), integer("GainRaw", 0, 0, 360)),
            *(switch("AcquisitionFrameRateEnable"), number("AcquisitionFrameRateAbs", 10, 0.1, 1e6)),
            integer("AcquisitionFrameCount", 1, 1, 255),
            *_gige(125_000_000, 1500, integer("GevLinkSpeed", 1000, 0, 1000)),
        ],
    ),
    "ace-usb": Family(
        "acA2500-60uc",
        "BaslerUsb",
        [
            *_common(["FrameBurstStart", "FrameStart"], ["Line1", "Line3", "Line4"], ["BayerBG8", "RGB8"]),
            *(*_CENTRED_OFFSETS, *_EXPOSURE_AND_GAIN, *_RATE, _BURST),
        ],
    ),
    "ace-2": Family(
        "a2A1920-51gcPRO",
        "BaslerGigE",
        [
            *_common(
                ["FrameStart", "FrameBurstStart", "FrameBurstActive", "FrameActive", "ExposureStart", "ExposureActive"],
                ["Line1", "Line2", "Line3"],
                ["BayerRG8", "RGB8"],
            ),
            *(*_OFFSETS, *_EXPOSURE_AND_GAIN, *_RATE, _BURST, *_gige(10**9, 8192, _GIGABIT)),
        ],
    ),
    "dart": Family(
        "daA1600-60uc",
        "BaslerUsb",
        [
            *_common(["FrameStart"], ["Line1", "Line2"], ["BayerRG8", "RGB8"]),
            *(*_OFFSETS, *_EXPOSURE_AND_GAIN, number("AcquisitionFrameRate", 60, 0.1, 1e6)),
            choice("LineMode", "Output", "Input", selector="LineSelector"),
        ],
        tells_ready=False,
    ),
    "racer-2": Family(
        "r2L2048-58gm",
        "BaslerGigE",
        [
            *_common(["LineStart", "FrameStart", "FrameActive", "FrameBurstStart"], ["Line1", "Line2", "Line3"], []),
            *(_OFFSETS[0], *_EXPOSURE_AND_GAIN, number("AcquisitionLineRate", 10_000, 100, 58_000), _BURST),
            *_gige(10**9, 1500, _GIGABIT),
        ],
    ),
}


def _node_map(nodes):
    loaded = genicam.CNodeMapRef()
    loaded._LoadXMLFromString(_ROOT.format("".join(nodes)))
    return loaded


class StandInCamera:
    """The part of pylon's InstantCamera that the station uses, and the device's entry in pylon's list."""

    LARGEST_PACKET_BYTES = 9000

    def __init__(self, family, serial="40000001", port="127.0.0.1", most_socket_buffer_kb=65536):
        self.family, self.MaxNumBuffer = family, SimpleNamespace(SetValue=lambda count: None)
        self.info = SimpleNamespace(
            GetModelName=lambda: family.model,
            GetSerialNumber=lambda: serial,
            GetDeviceClass=lambda: family.transport,
            GetInterface=lambda: port,
            GetIpAddress=lambda: "127.0.0.1",
            camera=self,
        )
        receiving = [switch("AutoPacketSize"), integer("SocketBufferSize", 64, 64, most_socket_buffer_kb)]
        self._nodes, self._grabber = _node_map(family.nodes), _node_map(receiving * (family.transport == "BaslerGigE"))
        self._signals, self._block_id = [], 0

    def __getitem__(self, name):
        """A feature's value. `TriggerMode FrameStart` reads that trigger's."""
        name, *trigger = name.split()
        nodes = self._grabber if name in ("AutoPacketSize", "SocketBufferSize") else self._nodes
        selected = self._nodes._GetNode("TriggerSelector").GetValue()
        self._nodes._GetNode("TriggerSelector").SetValue(trigger[0] if trigger else selected)
        value = nodes._GetNode(name).GetValue()
        self._nodes._GetNode("TriggerSelector").SetValue(selected)
        return value

    def pulse(self, source):
        """A signal takes a picture only if every frame trigger that is on listens to it."""
        if self._sources() == {source}:
            self._signals.append(source)

    def _sources(self):
        triggers = set(self._nodes._GetNode("TriggerSelector").GetSymbolics()) - {"LineStart"}
        return {self[f"TriggerSource {name}"] for name in triggers if self[f"TriggerMode {name}"] == "On"}

    def GetNodeMap(self):
        return self._nodes._Ptr

    def GetStreamGrabberNodeMap(self):
        return self._grabber._Ptr

    def StartGrabbing(self, strategy):
        self._block_id = 0 if self.family.transport == "BaslerGigE" else -1
        if self.family.transport == "BaslerGigE" and self["AutoPacketSize"]:
            self._nodes._GetNode("GevSCPSPacketSize").SetValue(self.LARGEST_PACKET_BYTES)

    def CanWaitForFrameTriggerReady(self):
        return self.family.tells_ready

    def WaitForFrameTriggerReady(self, timeout_ms, handling):
        if not self.family.tells_ready:
            raise genicam.GenericException("The camera device does not support to wait for frame trigger ready.")
        return self["TriggerMode FrameStart"] == "On"

    def ExecuteSoftwareTrigger(self):
        if self["TriggerMode"] == "On":  # It goes to the selected trigger.
            self.pulse("Software")

    def RetrieveResult(self, timeout_ms, handling):
        if self._sources() and not self._signals:
            return SimpleNamespace(IsValid=lambda: False)
        del self._signals[:1]
        self._block_id += 1
        pixels = np.full(self["Width"] * self["Height"] * 3, 100, np.uint8)
        shape = {"Width": self["Width"], "Height": self["Height"], "PaddingX": 0, "TimeStamp": 0}
        succeeded = {"IsValid": lambda: True, "GrabSucceeded": lambda: True}
        return SimpleNamespace(BlockID=self._block_id, GetMemoryView=lambda: pixels.data, **shape, **succeeded)

    def IsCameraDeviceRemoved(self):
        return False

    def _nothing(self, *_):
        pass

    Open = StopGrabbing = DestroyDevice = RegisterConfiguration = DeregisterConfiguration = _nothing
