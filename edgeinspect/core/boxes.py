"""Geometry of (n, 4) arrays of boxes: left, top, right, bottom."""

import numpy as np


def areas(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, m) widths and heights that each pair shares; negative by the size of the gap where they do not meet."""
    width = np.minimum(first[:, None, 2], second[:, 2]) - np.maximum(first[:, None, 0], second[:, 0])
    height = np.minimum(first[:, None, 3], second[:, 3]) - np.maximum(first[:, None, 1], second[:, 1])
    return width, height


def iou_matrix(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m) intersection over union."""
    width, height = overlaps(first, second)
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9)
