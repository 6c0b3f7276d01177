"""Made pictures of a plate with two bores and a label, and of its faults."""

import cv2
import numpy as np

SIZE = 192
SCRATCH_LENGTH = 90


def plate(seed, fault=None):
    random = np.random.default_rng(seed)
    grain = cv2.GaussianBlur(random.normal(0, 14, (SIZE, SIZE)), (0, 0), 1.2)
    pixels = (np.dstack([grain] * 3) + np.multiply((150, 160, 170), random.uniform(0.96, 1.04))).astype(np.uint8)
    x, y = random.integers(-2, 3, 2).tolist()
    bores = {"missing": [(45, 45)], "moved": [(45, 45), (145, 145)]}.get(fault, [(45, 45), (145, 45)])
    for centre in bores:
        cv2.circle(pixels, (centre[0] + x, centre[1] + y), 17, (35, 35, 35), -1, cv2.LINE_AA)
    cv2.rectangle(pixels, (25 + x, 140 + y), (75 + x, 170 + y), (200, 90, 30), -1)
    mask = np.zeros((SIZE, SIZE), np.uint8)
    left, top = random.integers((80, 75), (95, 90)).tolist()
    if fault == "scratch":
        step = round(SCRATCH_LENGTH / 2**0.5)
        cv2.line(mask, (left, top), (left + step, top + step), 255, 2)
    elif fault in ("stain", "rust"):
        cv2.circle(mask, (left + 20, top + 20), 10, 255, -1)
    pixels[mask > 0] = {"scratch": (250, 250, 250), "stain": (40, 150, 40), "rust": (20, 60, 170)}.get(fault, 0)
    return pixels, mask


def write_plates(folder, seeds, fault=None, masks=None):
    for target in filter(None, (folder, masks)):
        target.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        pixels, mask = plate(seed, fault)
        cv2.imwrite(str(folder / f"{seed}.png"), pixels)
        if masks:
            cv2.imwrite(str(masks / f"{seed}.png"), mask)
    return folder
