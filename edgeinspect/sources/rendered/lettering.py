"""A small stroke font. OpenCV's own fonts differ between its versions, and a seed must always give one picture."""

import cv2
import numpy as np

# Strokes are separated by spaces; each point is two digits, x (0 to 4) then y (0 to 8, downwards).
_STROKES = {
    "0": "103041473818070110", "1": "112028", "2": "01103041430848", "3": "0110304143344547381807 2434",
    "4": "38300646", "5": "400003334447381807", "6": "4130100107183847443303", "7": "004018",
    "8": "14030110304143341405071838474534", "9": "0718384741301001041545", "A": "082048 1636",
    "G": "413010010718384744 2444", "K": "0008 4005 1448", "L": "000848", "N": "08004840", "O": "103041473818070110",
    "P": "08003041443505", "R": "08003041433404 2448", "S": "413010010314344547381807", "T": "0040 2028",
    "E": "40000848 0434", "U": "000718384740", "B": "08003041433404 3445473808", ".": "2828", " ": "",
}  # fmt: skip
_DOTS = 6  # texture pixels a step of the font's grid
_ADVANCE = 6.6


def ink(text: str, across: np.ndarray, down: np.ndarray, height: float, weight: float) -> np.ndarray:
    """Returns how much of each pixel `text` covers, centred on where `across` and `down` are 0."""
    texture = np.zeros((12 * _DOTS, round((len(text) * _ADVANCE + 1.4) * _DOTS)), np.uint8)
    for place, letter in enumerate(text):
        for stroke in _STROKES[letter].split():
            points = np.array(list(stroke), float).reshape(-1, 2) + np.array([2 + place * _ADVANCE, 2])
            cv2.polylines(texture, [(points * _DOTS).astype(np.int32)], False, (255,), round(weight * _DOTS))
    dots_per_unit = 8 * _DOTS / height
    smooth = cv2.GaussianBlur(texture.astype(np.float32) / 255, (0, 0), 0.35 * dots_per_unit)
    x, y = np.broadcast_arrays(across * dots_per_unit + texture.shape[1] / 2, down * dots_per_unit + 6 * _DOTS)
    return cv2.remap(smooth, x.astype(np.float32), y.astype(np.float32), cv2.INTER_LINEAR)
