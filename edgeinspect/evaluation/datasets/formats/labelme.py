"""Reads LabelMe, AnyLabeling and X-AnyLabeling: one JSON file for each image, in pixels."""

import math
from pathlib import Path
from typing import Any

from edgeinspect.evaluation.datasets.labels import Sheet, box_around, ellipse_box, number


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content and ("imagePath" in content or "imageHeight" in content)


def read(content: dict[str, Any], source: Path) -> Sheet:
    size = number(content.get("imageWidth") or 0), number(content.get("imageHeight") or 0)
    sheet = Sheet(source, (source.stem, str(content.get("imagePath") or source.stem)), size)
    sheet.tags = [flag for flag, is_set in (content.get("flags") or {}).items() if is_set]
    for shape in content["shapes"]:
        kind, label = shape.get("shape_type") or "polygon", str(shape.get("label") or "")
        points = [(number(x), number(y)) for x, y in shape["points"]]
        if not label.strip():
            sheet.unboxed = "has a shape without a class"
        elif kind in ("point", "points"):
            sheet.unboxed = "is marked with a point, which gives no box"
        elif kind == "circle":
            radius = math.dist(points[0], points[1])
            sheet.add(label, ellipse_box(*points[0], radius, radius, 0))
        elif kind == "polygon":
            sheet.add_polygon(label, [value for point in points for value in point])
        else:
            sheet.add(label, box_around(*zip(*points, strict=True)))
    return sheet
