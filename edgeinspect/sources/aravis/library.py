"""The functions of Aravis 0.8 that we call. ctypes reaches the system's library from any virtual environment."""

from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint, c_uint16, c_uint64
from ctypes import c_void_p as pointer
from functools import cache
from typing import Any

from edgeinspect.sources.glib import ERROR, Library

_NAME = (pointer, c_char_p)
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "update_device_list": (None,),
    "get_n_devices": (c_uint,),
    **{f"get_device_{fact}": (c_char_p, c_uint) for fact in ("id", "serial_nbr", "vendor", "model", "protocol")},
    "get_device_address": (c_char_p, c_uint),
    "open_device": (pointer, c_char_p, ERROR),
    "gv_device_new": (pointer, pointer, pointer, ERROR),
    "gv_device_is_controller": (c_bool, pointer),
    "gv_device_set_packet_size_adjustment": (None, pointer, c_int),
    "gv_device_set_stream_options": (None, pointer, c_int),
    "device_read_register": (c_bool, pointer, c_uint64, pointer, ERROR),
    "device_get_feature": (pointer, *_NAME),
    "device_execute_command": (None, *_NAME, ERROR),
    "device_create_stream": (pointer, pointer, pointer, pointer, ERROR),
    **{f"gc_feature_node_is_{state}": (c_bool, pointer, ERROR) for state in ("implemented", "available", "locked")},
    "gc_feature_node_get_actual_access_mode": (c_int, pointer),
    **{f"gc_{kind}_get_type": (c_size_t,) for kind in ("command", "enumeration", "boolean", "float", "integer")},
    "gc_string_get_type": (c_size_t,),
    "gc_enumeration_dup_available_string_values": (pointer, pointer, pointer, ERROR),
    **{f"gc_integer_get_{limit}": (c_int64, pointer, ERROR) for limit in ("min", "max", "inc")},
    **{f"gc_float_get_{limit}": (c_double, pointer, ERROR) for limit in ("min", "max")},
    "gv_stream_get_port": (c_uint16, pointer),
    "stream_push_buffer": (None, pointer, pointer),
    "stream_timeout_pop_buffer": (pointer, pointer, c_uint64),
    "buffer_new_allocate": (pointer, c_size_t),
    "buffer_get_status": (c_int, pointer),
    "buffer_get_frame_id": (c_uint64, pointer),
    "buffer_set_frame_id": (None, pointer, c_uint64),
    "buffer_get_timestamp": (c_uint64, pointer),
    "buffer_get_data": (pointer, pointer, pointer),
    "buffer_get_image_width": (c_int, pointer),
    "buffer_get_image_height": (c_int, pointer),
    "g_inet_address_new_from_string": (pointer, c_char_p),
}
for _kind, _type in {"boolean": c_int, "integer": c_int64, "float": c_double, "string": c_char_p}.items():
    _FUNCTIONS[f"device_get_{_kind}_feature_value"] = (_type, *_NAME, ERROR)
    _FUNCTIONS[f"device_set_{_kind}_feature_value"] = (None, *_NAME, _type, ERROR)

# Early releases of 0.8 lack these.
_NEWER_FUNCTIONS = {
    "buffer_get_image_data": (pointer, pointer, pointer),
    "buffer_get_image_padding": (None, pointer, pointer, pointer),
}


@cache
def aravis() -> Library:
    quick = ("buffer_", "stream_push_buffer")
    return Library("libaravis-0.8.so.0", "libaravis-0.8-0", "arv_", _FUNCTIONS | _NEWER_FUNCTIONS, quick)
