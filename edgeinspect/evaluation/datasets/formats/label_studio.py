"""Reads Label Studio's JSON and JSON-MIN exports. Coordinates are percentages of the image."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from edgeinspect.evaluation.datasets.labels import Sheet, ellipse_box, number, turned
from edgeinspect.system.images import is_image

Task = dict[str, Any]


def recognises(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else content
    return isinstance(first, dict) and ({"data", "annotations"} <= first.keys() or "annotation_id" in first)


def read(content: list[Task] | Task, source: Path) -> list[Sheet]:
    sheets = []
    for task in content if isinstance(content, list) else [content]:
        sheet = Sheet(source, _image_names(task.get("data", task)), in_fractions=True)
        regions = _regions(task)
        if regions is None:
            sheet.unusable = "was skipped or is not yet labelled in Label Studio"
        # A shape and its class can be two results, which then have the same coordinates.
        classed = [_shape(region) for region in regions or () if _labels(region)]
        for region in regions or ():
            if _labels(region):
                _add(sheet, region)
            elif not _shape(region):
                sheet.tags += map(str, region.get("choices", ()))
            elif _shape(region) not in classed:
                sheet.unboxed = "has a box without a class"
        sheets.append(sheet)
    return sheets


def _image_names(data: Task) -> tuple[str, ...]:
    """Reads the names from /data/upload/3/8a1b2c3d-part.jpg, /data/local-files/?d=line/part.jpg or a bucket's URL."""
    addresses = [urlsplit(value) for value in (data.get("image"), *data.values()) if isinstance(value, str)]
    paths = [parse_qs(address.query).get("d", [unquote(address.path)])[0] for address in addresses]
    path = next((path for path in paths if is_image(Path(path))), None) or next(iter(paths), None)
    if path is None:
        raise KeyError("image")
    return (path,)


def _regions(task: Task) -> list[Task] | None:
    """Returns the annotation that is marked as ground truth, or else the latest."""
    if "data" not in task:
        lists = [value for value in task.values() if isinstance(value, list)]
        regions = [region for value in lists for region in value if isinstance(region, dict)]
        # This export gives a picture's choice as bare text, under whatever name the project chose.
        regions.append(
            {
                "choices": [
                    value
                    for value in task.values()
                    if isinstance(value, str) and "/" not in value and "@" not in value and not is_image(Path(value))
                ]
            }
        )
        return regions if task.get("annotation_id") else None
    done = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
    if not done:
        return None
    chosen = max(
        done, key=lambda annotation: (bool(annotation.get("ground_truth")), annotation.get("updated_at") or "")
    )
    return [{**result, **result["value"]} for result in chosen["result"] if "value" in result]


def _labels(region: Task) -> list[str]:
    return [label for key, value in region.items() if key.endswith("labels") for label in value]


def _shape(region: Task) -> Task:
    return {key: region[key] for key in ("x", "y", "width", "height", "points", "rle") if key in region}


def _add(sheet: Sheet, region: Task) -> None:
    degrees = number(region.get("rotation") or 0)
    # Turning needs true proportions, so x is stretched by the image's shape and shrunk again afterwards.
    aspect = number(region["original_width"]) / number(region["original_height"]) if degrees else 1
    if "points" in region:
        for label in _labels(region):
            sheet.add_polygon(label, [number(value) / 100 for x, y in region["points"] for value in (x, y)])
        return
    if "radiusX" in region:
        x, y, radius_x, radius_y = (number(region[key]) for key in ("x", "y", "radiusX", "radiusY"))
        box = ellipse_box(x * aspect, y, radius_x * aspect, radius_y, degrees)
    elif "height" in region:
        x, y, width, height = (number(region[key]) for key in ("x", "y", "width", "height"))
        box = turned((x * aspect, y, (x + width) * aspect, y + height), degrees, (x * aspect, y))
    else:
        sheet.unboxed = "has a brush or key point label, which gives no box"
        return
    for label in _labels(region):
        sheet.add(label, (box[0] / aspect / 100, box[1] / 100, box[2] / aspect / 100, box[3] / 100))
