"""Reads Pascal VOC: one XML file for each image, with the turned boxes and polygons that labelling tools add."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from edgeinspect.evaluation.datasets.labels import Sheet, number, turned


def read(tree: Element, source: Path) -> Sheet:
    # The file's own stem comes first: <filename> is not updated when people rename their files.
    sheet = Sheet(source, (source.stem, tree.findtext("filename") or source.stem))
    width, height = (number((tree.findtext(f"size/{side}") or "").strip() or 0) for side in ("width", "height"))
    sheet.size = width, height
    for shape in tree.iterfind("object"):
        if (shape.findtext("deleted") or "").strip() != "1":
            _add(sheet, _text(shape, "name"), shape)
    return sheet


def _add(sheet: Sheet, label: str, shape: Element) -> None:
    def numbers(parent: str, *tags: str) -> list[float]:
        return [number(_text(shape, f"{parent}/{tag}")) for tag in tags]

    # Corners are <x1>, <y1>, <x2> and so on, or <x> and <y> inside each <pt>.
    holders = [holder for holder in shape if holder.tag in ("polygon", "bndbox", "robndbox", "rotated_bndbox")]
    corners = [each for holder in holders for each in holder.iter() if re.fullmatch(r"[xy]\d*", each.tag)]
    xs, ys = ([number(each.text or "") for each in corners if each.tag[0] == axis] for axis in "xy")
    if len(xs) > 2:
        sheet.add_polygon(label, [value for point in zip(xs, ys, strict=True) for value in point])
    elif shape.find("robndbox") is not None:
        x, y, width, height, radians = numbers("robndbox", "cx", "cy", "w", "h", "angle")
        sheet.add(label, turned((x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(radians)))
    else:
        left, top, right, bottom = numbers("bndbox", "xmin", "ymin", "xmax", "ymax")
        degrees = number(shape.findtext("attributes/attribute[name='rotation']/value") or 0)
        sheet.add(label, turned((left, top, right, bottom), degrees))


def _text(shape: Element, tag: str) -> str:
    text = shape.findtext(tag)
    if text is None:
        raise KeyError(tag)
    return text
