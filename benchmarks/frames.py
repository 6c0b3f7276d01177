"""Makes the frames that the benchmarks share."""

from pathlib import Path

import cv2
import numpy as np

from edgeinspect.evaluation.bench_frames import as_sent

CAMERA_SIZE = (2592, 2048)


def bayer_frame(shared: Path) -> np.ndarray:
    """Returns a NEU-DET picture with defects, as a 5-megapixel camera would send it in BayerRG8."""
    return as_bayer_frame(min((shared / "data/neu-det").glob("val/images/patches_*.jpg")))


def as_bayer_frame(picture: Path) -> np.ndarray:
    return as_sent(cv2.resize(cv2.imread(str(picture)), CAMERA_SIZE), "BayerRG8").pixels
