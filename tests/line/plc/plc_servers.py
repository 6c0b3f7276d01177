"""PLC memories for the polled links: in this process, in snap7's server, and in cpppo's."""

import random
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from importlib.util import find_spec

import pytest

from edgeinspect.config.line import LogixConfig, S7Config
from edgeinspect.line.plc.memory import CONTROL_ARRAY, SIGNAL_ARRAY, PlcArray, PlcMemory
from tests.ports import free_port
from tests.stations import wait_until

ARRAYS = (CONTROL_ARRAY, SIGNAL_ARRAY)
S7_SERVER = f"""
import sys, time, snap7
server = snap7.Server(log=False)
server.register_area(snap7.SrvArea.DB, 7, bytearray({2 * sum(each.size for each in ARRAYS)}))
server.start_to("127.0.0.1", int(sys.argv[1]))
time.sleep(7200)
"""


class LocalMemory(PlcMemory):
    def __init__(self, arrays=None):
        super().__init__()
        self.arrays = arrays or {each.name: [0] * each.size for each in ARRAYS}

    def _connect(self):
        return self.arrays

    def _disconnect(self, client):
        pass

    def _read(self, client, plc_array):
        return list(client[plc_array.name])

    def _write(self, client, plc_array, words):
        client[plc_array.name][: len(words)] = words


def open_memory(section, settings):
    if section == "s7":
        from edgeinspect.line.plc.s7 import S7Memory

        return S7Memory(S7Config(**settings))
    from edgeinspect.line.plc.logix import LogixMemory

    return LogixMemory(LogixConfig(**settings))


@contextmanager
def plc_server(section, port=None, data_type="INT"):
    """Runs the server in a process of its own, and gives the settings for `line.SECTION`.

    cpppo is under the GPL, so it is only ever run as a separate program.
    """
    settings = {"address": "127.0.0.1", "port": port or free_port()}
    if section == "s7":
        settings["db"], arguments = 7, ["-c", S7_SERVER, str(settings["port"])]
    elif not find_spec("cpppo"):
        pytest.skip("needs cpppo, which scripts/set-up installs")
    else:
        arguments = ["-m", "cpppo.server.enip", "--no-config", "--no-udp", "-a", f"127.0.0.1:{settings['port']}"]
        arguments += [f"EdgeInspect_{each.name}={data_type}[{each.size}]" for each in ARRAYS]

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", settings["port"]), 1):
            return True

    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listens)
            yield settings
        finally:
            server.kill()


class TornWrites:
    """Splits some writes of both sides in two requests, and now and then cuts the station's connection between them."""

    def __init__(self, memory_class, monkeypatch, cut_every):
        self.torn = self.cuts = 0
        self.seen_by = Counter()
        """How often a half-written array was read, by the array's name."""
        self._cut_every, self._chance = cut_every, random.Random(21)
        write, unpack = memory_class._write, PlcArray.unpack

        def torn_write(memory, client, plc_array, words):
            if len(words) > 1 and self._chance.random() < 0.2:
                write(memory, client, plc_array, words[: self._chance.randrange(1, min(len(words), 16))])
                self._between(plc_array)
            write(memory, client, plc_array, words)

        def counted_unpack(plc_array, words):
            message = unpack(plc_array, words)
            self.seen_by[plc_array.name] += message is None and any(words)
            return message

        monkeypatch.setattr(memory_class, "_write", torn_write)
        monkeypatch.setattr(PlcArray, "unpack", counted_unpack)

    def _between(self, plc_array):
        time.sleep(0.005)
        if plc_array is SIGNAL_ARRAY:
            self.torn += 1
            if self.torn % self._cut_every == 0:
                self.cuts += 1
                raise OSError("cut on purpose")
