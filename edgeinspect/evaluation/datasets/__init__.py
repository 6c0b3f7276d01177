"""Finds labelled pictures from one path, as users have them, and checks, splits and writes them."""

from edgeinspect.evaluation.datasets.dataset import Dataset
from edgeinspect.evaluation.datasets.findings import AuditFinding
from edgeinspect.evaluation.datasets.formats.masks import defect_pixels
from edgeinspect.evaluation.datasets.labels import LabelledImage
from edgeinspect.evaluation.datasets.loading import load_dataset, load_folders, load_together
from edgeinspect.evaluation.datasets.splitting import part_groups
from edgeinspect.evaluation.datasets.writing import YoloWriter

__all__ = [
    "AuditFinding",
    "Dataset",
    "LabelledImage",
    "YoloWriter",
    "defect_pixels",
    "load_dataset",
    "load_folders",
    "load_together",
    "part_groups",
]
