"""The names and types of the signals as OPC UA nodes."""

import math
from functools import cache
from typing import Any

from asyncua import ua

from edgeinspect.line.plc.signals import Kind, kind

NAMESPACE = "urn:edgeinspect"
NAMESPACE_INDEX = 2
"""This is the first index after OPC UA's own and the server's. PLC programs often hard-code it."""
_TYPES: dict[Kind, ua.VariantType] = {
    "bit": ua.VariantType.Boolean,
    "uint16": ua.VariantType.UInt16,
    "uint32": ua.VariantType.UInt32,
    "decimal": ua.VariantType.Double,
    "decimals": ua.VariantType.Double,
    "text": ua.VariantType.String,
    "texts": ua.VariantType.String,
}


def node_name(signal: str) -> str:
    return signal.title().replace("_", "")


@cache
def node_id(signal: str) -> ua.NodeId:
    """`result_valid` is `ns=2;s=ResultValid`."""
    return ua.NodeId(ua.String(node_name(signal)), ua.Int16(NAMESPACE_INDEX))


def variant_type(signal: str) -> ua.VariantType:
    return _TYPES[kind(signal)]


def variant(signal: str, value: Any) -> ua.Variant:
    return ua.Variant(_to_node(value), variant_type(signal))


def from_node(signal: str, value: Any) -> Any:
    """Returns a node's value as the handshake holds it."""
    if kind(signal) == "text":
        return (value or "").encode(errors="backslashreplace")
    if isinstance(value, list):
        return tuple(from_node(signal, each) for each in value)
    return None if isinstance(value, float) and math.isnan(value) else value


def _to_node(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_to_node(each) for each in value]
    if isinstance(value, bytes):
        return value.partition(b"\0")[0].decode(errors="replace")
    return math.nan if value is None else value
