"""COCO: one JSON file for many images."""

from pathlib import Path
from typing import Any

from edgeinspect.evaluation.datasets.labels import Box, Sheet, box_around, number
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
        sheets[image_id].add(names[category_id], _box(annotation))
    return list(sheets.values())


def _box(annotation: dict[str, Any]) -> Box:
    if not annotation.get("bbox") and isinstance(annotation.get("segmentation"), list):
        points = [number(value) for polygon in annotation["segmentation"] for value in polygon]
        return box_around(points[0::2], points[1::2])
    if len(annotation["bbox"]) != 4:
        raise ValueError(f"the bbox of annotation {annotation.get('id')} is not four numbers")
    left, top, width, height = map(number, annotation["bbox"])
    return left, top, left + width, top + height
