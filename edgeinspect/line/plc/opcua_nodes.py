"""The names and types of the signals as OPC UA nodes."""

from functools import cache

from asyncua import ua

from edgeinspect.line.plc.signals import width

NAMESPACE = "urn:edgeinspect"
NAMESPACE_INDEX = 2
"""This is the first index after OPC UA's own and the server's. PLC programs often hard-code it."""
_TYPES = {1: ua.VariantType.Boolean, 16: ua.VariantType.UInt16, 32: ua.VariantType.UInt32}


def node_name(signal: str) -> str:
    return signal.title().replace("_", "")


@cache
def node_id(signal: str) -> ua.NodeId:
    """`result_valid` is `ns=2;s=ResultValid`."""
    return ua.NodeId(ua.String(node_name(signal)), ua.Int16(NAMESPACE_INDEX))


def variant(signal: str, value: int) -> ua.Variant:
    return ua.Variant(value, _TYPES[width(signal)])
