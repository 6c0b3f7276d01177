"""Reads COCO labels: one JSON file for many images."""

from pathlib import Path
from typing import Any

import numpy as np

from edgeinspect.evaluation.datasets.labels import Sheet, box_around, number, turned
from edgeinspect.evaluation.datasets.splitting import split_named


def recognises(content: Any) -> bool:
    # COCO's caption files have no categories.
    return isinstance(content, dict) and "images" in content and "categories" in content


def read(content: dict[str, Any], source: Path) -> list[Sheet]:
    categories = sorted(content["categories"], key=lambda category: number(category["id"]))
    if any(category["name"] is None for category in categories):
        raise ValueError("a category has no name")
    names = {str(category["id"]): str(category["name"]) for category in categories}
    # Roboflow lists the project itself as a category, and as the parent of all the others.
    parents = {
        category.get("supercategory") for category in categories if category.get("supercategory") != category["name"]
    }
    classes = [name for name in names.values() if name not in parents]
    split = split_named([source.name])
    sheets = {}
    for image in content["images"]:
        if str(image["id"]) in sheets:
            raise ValueError(f"two images have the id {image['id']}")
        size = number(image.get("width") or 0), number(image.get("height") or 0)
        sheets[str(image["id"])] = Sheet(source, (str(image["file_name"]),), size, classes=classes, split=split)
    for annotation in content.get("annotations", ()):
        image_id, category_id = str(annotation["image_id"]), str(annotation["category_id"])
        if image_id not in sheets or category_id not in names:
            raise ValueError(f"an annotation names image {image_id} and category {category_id}; one is not listed")
        _add(sheets[image_id], names[category_id], annotation)
    return list(sheets.values())


def _add(sheet: Sheet, label: str, annotation: dict[str, Any]) -> None:
    segmentation = annotation.get("segmentation")
    polygons = (
        [list(map(number, each)) for each in segmentation if isinstance(each, list)]
        if isinstance(segmentation, list)
        else []
    )
    # A defect in several pieces has no one outline.
    outline = np.reshape(polygons[0], (-1, 2)) if len(polygons) == 1 and len(polygons[0]) > 4 else None
    if not annotation.get("bbox") and polygons:
        points = [value for polygon in polygons for value in polygon]
        sheet.add(label, box_around(points[0::2], points[1::2]), outline)
        return
    if len(annotation["bbox"]) != 4:
        raise ValueError(f"the bbox of annotation {annotation.get('id')} is not four numbers")
    left, top, width, height = map(number, annotation["bbox"])
    attributes = annotation.get("attributes")
    degrees = number(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
    sheet.add(label, turned((left, top, left + width, top + height), degrees), outline)
