"""Reads CVAT's own XML, for images and for video."""

from pathlib import Path
from xml.etree.ElementTree import Element

from edgeinspect.evaluation.datasets.labels import Sheet, box_around, ellipse_box, number, turned
from edgeinspect.evaluation.datasets.splitting import split_named


def read(tree: Element, source: Path) -> list[Sheet]:
    labels = tree.iterfind("meta/*/labels/label")
    classes = [label.findtext("name", "") for label in labels if label.findtext("type") != "tag"]
    sheets = []
    for image in tree.iterfind("image"):
        size = number(image.get("width") or 0), number(image.get("height") or 0)
        split = split_named([image.get("subset", "")])
        sheet = Sheet(source, (image.attrib["name"],), size, classes=classes, split=split)
        for shape in image:
            if shape.tag == "tag":
                sheet.tags.append(shape.get("label", ""))
            else:
                _add(sheet, shape.attrib["label"], shape)
        sheets.append(sheet)
    frames: dict[int, Sheet] = {}
    for track in tree.iterfind("track"):
        for shape in track:
            if shape.tag != "attribute" and shape.get("outside") != "1":
                frame = int(shape.attrib["frame"])
                sheet = frames.setdefault(frame, Sheet(source, (f"frame_{frame:06d}",), classes=classes))
                _add(sheet, track.attrib["label"], shape)
    return sheets + list(frames.values())


def _add(sheet: Sheet, label: str, shape: Element) -> None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.attrib[name]) for name in names]

    degrees = number(shape.get("rotation", 0))
    if shape.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        sheet.add(label, turned((left, top, right, bottom), degrees))
    elif shape.tag in ("polygon", "polyline"):
        points = [number(value) for value in shape.attrib["points"].replace(";", ",").split(",")]
        if shape.tag == "polygon":
            sheet.add_polygon(label, points)
        else:
            sheet.add(label, box_around(points[0::2], points[1::2]))
    elif shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        sheet.add(label, ellipse_box(x, y, radius_x, radius_y, degrees))
    elif shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        sheet.add(label, (left, top, left + width, top + height))
    else:
        sheet.unboxed = f"has a label of the kind '{shape.tag}', which gives no box"
