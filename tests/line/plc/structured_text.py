"""Runs deploy/plc/EdgeInspect.st itself, by translating the little Structured Text that it uses into Python."""

import math
import re
from functools import cache
from types import SimpleNamespace

from deploy.plc.convert import DECLARATION, FOLDER, split

SOURCE = (FOLDER / "EdgeInspect.st").read_text()
BITS = {"SINT": 8, "INT": 16, "DINT": 32}
OPERATORS = {
    "AND": "and",
    "OR": "or",
    "NOT": "not",
    "TRUE": "True",
    "FALSE": "False",
    "<>": "!=",
    "=": "==",
}


class Timer:
    """The standard's TON."""

    def __init__(self, clock):
        self.clock, self.since, self.Q = clock, None, False

    def run(self, enabled, preset_ms):
        self.since = (self.clock() if self.since is None else self.since) if enabled else None
        self.Q = bool(enabled) and self.clock() - self.since >= preset_ms / 1000


class Divisor:
    """Gives `%` the sign that MOD has, and lets `/` only divide exactly, since makers round differently."""

    def __init__(self, value):
        self.value = value

    def __rmod__(self, number):
        assert -(1 << 31) <= number < 1 << 31, "a DINT overflowed"
        return number % self.value if number >= 0 else int(math.fmod(number, self.value))

    def __rtruediv__(self, number):
        assert number % self.value == 0 and -(1 << 31) <= number < 1 << 31
        return number // self.value


def fitted(value, bits):
    assert -(1 << bits - 1) <= value < 1 << bits - 1, f"{value} does not fit in {bits} bits"
    return value


@cache
def translate(source):
    head, body = split(source)
    variables = {name: (last, data_type) for name, last, data_type, _ in DECLARATION.findall(head)}
    names = {"fitted": fitted, "DINT_TO_INT": int, "DINT_TO_SINT": int}

    def word(match):
        if match["divisor"]:
            names[f"by{match['divisor']}"] = Divisor(int(match["divisor"]))
            return f"{'/' if match[0][0] == '/' else '%'} by{match['divisor']}"
        return f"v.{match[0]}" if match[0] in variables else OPERATORS.get(match[0], match[0])

    def python(expression):
        return re.sub(r"(?:MOD|/) (?P<divisor>\d+)|<>|>=|<=|=|\w+", word, expression)

    lines, depth = ["def scan(v):"], 1
    for line in filter(None, (each.partition("//")[0].strip() for each in body.splitlines())):
        depth -= line.startswith(("END_", "ELS"))
        if found := re.fullmatch(r"(ELS)?IF (.*) THEN", line):
            text = f"{'elif' if found[1] else 'if'} {python(found[2])}:"
        elif found := re.fullmatch(r"FOR (\w+) := (\d+) TO (\d+) DO", line):
            text = f"for v.{found[1]} in range({found[2]}, {found[3]} + 1):"
        elif found := re.fullmatch(r"(\w+)\(IN := (.*), PT := T#(\d+)ms\);", line):
            text = f"v.{found[1]}.run({python(found[2])}, {found[3]})"
        elif found := re.fullmatch(r"((\w+)(?:\[.*\])?) := (.*);", line):
            bits, value = BITS.get(variables[found[2]][1]), python(found[3])
            text = f"{python(found[1])} = {f'fitted({value}, {bits})' if bits else value}"
        else:
            assert line in ("END_IF;", "END_FOR;"), f"cannot translate: {line}"
            continue
        lines.append("    " * depth + text)
        depth += text.endswith(":")
    exec("\n".join(lines), names)
    return variables, names["scan"]


class FunctionBlock(SimpleNamespace):
    """Its attributes are the block's variables. Calling it with some inputs runs one scan."""

    source = SOURCE

    def __init__(self, clock):
        variables, self._scan = translate(self.source)
        for name, (last, data_type) in variables.items():
            setattr(self, name, Timer(clock) if data_type == "TON" else [0] * (int(last) + 1) if last else 0)

    def __call__(self, **inputs):
        assert set(inputs) <= set(vars(self))
        vars(self).update(inputs)
        self._scan(self)
