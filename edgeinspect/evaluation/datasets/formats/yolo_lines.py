"""Parses the lines of YOLO label files, with the columns that tools add after a box or a polygon."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from edgeinspect.evaluation.datasets.labels import Sheet, number

LARGEST_FRACTION = 2
"""A box may stray outside its image. Beyond this, the numbers are pixels."""


def split_line(line: str) -> tuple[int, list[float]]:
    """Returns the class and the numbers after it. A word after a whole box, such as a class name, ends the line."""
    fields = re.split(r"[,;]?\s+|;", line.partition("#")[0].strip())
    fields = fields[0].split(",") if len(fields) == 1 else fields
    while len(fields) > 5 and fields[-1][:1].isalpha() and fields[-1].lower() not in ("nan", "inf"):
        fields.pop()
    class_id, *values = map(number, fields)
    if class_id < 0 or not class_id.is_integer():
        raise ValueError(f"the line starts with {class_id:g}, which is no class number")
    if len(values) < 4:
        raise ValueError(f"{len(values)} numbers follow the class, but a box takes 4 and a polygon 6 or more")
    return int(class_id), values


@dataclass(frozen=True)
class Columns:
    """Says what the numbers after a box mean. One line cannot tell, so all the lines of a data set decide together."""

    degrees_a_unit: float
    """This is the unit of a fifth number that is an angle, or 0 if that is a score or a track's number."""
    six_make_a_box: bool
    """This is True if six numbers are a box, a score and a track's number, and False if they are a triangle."""
    note: str
    """This tells the user which reading was chosen, where another is possible."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[float]]) -> "Columns":
        fifths = [row[4] for row in rows if len(row) == 5]
        sixes = [row for row in rows if len(row) == 6]
        tracked = any(all(row[at].is_integer() for row in sixes) and any(row[at] for row in sixes) for at in (4, 5))
        tracked = tracked and all(len(row) <= 6 for row in rows)
        if all(0 <= value <= 1 for value in fifths):
            return cls(0, tracked, "the two numbers after a box, as a score and a track" if tracked else "")
        if all(value.is_integer() and value >= -1 for value in fifths):
            return cls(0, tracked, "the whole number after a box, as a track and not as an angle")
        if max(map(abs, fifths)) <= 2 * math.pi:
            return cls(math.degrees(1), tracked, "the number after a box, as an angle in radians")
        return cls(1, tracked, "the number after a box, as an angle in degrees")

    def add(self, sheet: Sheet, label: str, values: Sequence[float]) -> None:
        count = len(values)
        # Key points come as x, y and a flag that is 2 where the point is visible.
        has_key_points = count % 3 == 1 and 2 in values[6::3] and set(values[6::3]) <= {0, 1, 2}
        is_box = count < 6 or has_key_points or (count == 6 and self.six_make_a_box)
        shape = values[:4] if is_box else values[: count - count % 2]
        if len(shape) > 6 and shape[-1] > LARGEST_FRACTION and shape[-1].is_integer():
            shape = shape[:-2]  # These are a score and a track.
        if sheet.in_fractions and max(map(abs, shape)) > LARGEST_FRACTION:
            raise ValueError(
                f"{max(shape, key=abs):g} is far outside the image: YOLO takes fractions from 0 to 1, not pixels"
            )
        if not is_box:
            sheet.add_polygon(label, shape)
            return
        x, y, width, height = shape
        if count == 5 and (degrees := values[4] * (self.degrees_a_unit if sheet.in_fractions else 1)):
            sheet.degrees[len(sheet.boxes)] = degrees
        sheet.add(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
