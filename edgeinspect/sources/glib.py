"""Calls a C library that is built on GLib, as Aravis and GStreamer are."""

import ctypes
from collections.abc import Callable, Mapping
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from typing import Any

import numpy as np

from edgeinspect.core.errors import CameraError


class GError(ctypes.Structure):
    _fields_ = (("domain", c_uint32), ("code", c_int), ("message", c_char_p))


ERROR = POINTER(POINTER(GError))
"""As a function's last argument, this is left out of the call, and the function raises CameraError instead."""

_GLIB_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "g_free": (None, c_void_p),
    "g_error_free": (None, c_void_p),
    "g_object_unref": (None, c_void_p),
    "g_object_set": (None, c_void_p, c_char_p, c_int, c_void_p),
    "g_type_check_instance_is_a": (c_bool, c_void_p, c_size_t),
}


class Library:
    """Each function is an attribute, named without the library's prefix. It is looked up when it is first used."""

    def __init__(
        self, file: str, packages: str, prefix: str, functions: Mapping[str, tuple[Any, ...]], quick: tuple[str, ...]
    ) -> None:
        """`functions` gives each one's result type and then its arguments' types.

        A function whose name starts with one of `quick` keeps Python's lock, which can take milliseconds to get back.
        """
        try:
            self._library, self._locked_library = ctypes.CDLL(file), ctypes.PyDLL(file)
        except OSError as error:
            raise CameraError(f"The library {file} is missing. Run: sudo apt install {packages}") from error
        self._prefix, self._quick, self._functions = prefix, quick, {**_GLIB_FUNCTIONS, **functions}

    def __getattr__(self, name: str) -> Callable[..., Any]:
        library = self._locked_library if name.startswith(self._quick) else self._library
        function = library[name if name.startswith("g_") else self._prefix + name]
        function.restype, *arguments = self._functions[name]
        function.argtypes = arguments

        def checked(*values: Any) -> Any:
            error = POINTER(GError)()
            result = function(*values, byref(error))
            if error:
                raise CameraError(self.take_message(error))
            return result

        bound = checked if arguments[-1:] == [ERROR] else function
        setattr(self, name, bound)
        return bound

    def take_message(self, error: Any) -> str:
        """Returns the words of a GError, and frees it."""
        message = error.contents.message.decode(errors="replace").strip().rstrip(".")
        self.g_error_free(error)
        return message


class _BorrowedMemory:
    def __init__(self, address: int, size: int, owner: object) -> None:
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
        self._owner = owner


def bytes_at(address: int, size: int, owner: object) -> np.ndarray:
    """Returns a library's memory as an array, without a copy. `owner` lives for as long as any view of it."""
    return np.asarray(_BorrowedMemory(address, size, owner))
