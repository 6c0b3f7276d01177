"""Times a tiled circuit board against the bare network on as many tiles, and against SAHI with Ultralytics.

All use the same ONNX file, tile size and overlap, and so the same number of tiles. SAHI's extra pass over the whole
picture is off. The weights were trained on steel, so this measures time only.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.harness import Peer, arguments, print_table, take_turns, timed
from edgeinspect import Detector
from edgeinspect.config.regions import TileConfig
from edgeinspect.inference.geometry import placements

MODELS = ("neu-yolo11n.onnx", "neu-small.onnx")
OVERLAP = 0.2


def measure(peer: Peer, model: Path, frame: Path) -> list[object]:
    board = np.load(frame)
    with Detector(model, tile=TileConfig(overlap=OVERLAP)) as detector:
        tiles = len(placements(board.shape[1::-1], detector.input_size, tile=detector.tile))
        contestants = {
            "ours": timed(lambda: detector.detect(board)),
            "bare": timed(lambda: [detector.time_network_ms() for _ in range(tiles)]),
            "SAHI": peer.contestant("sliced", model=model, frame=frame, size=detector.input_size[0], overlap=OVERLAP),
        }
        times = take_turns(contestants, rounds=5, calls=1, warm_up=1)
    ours, bare, sahi = (float(np.median(stages["total"])) for stages in times.values())
    return [model.name, f"{tiles} and {times['SAHI']['tiles'][0]}", ours, bare, ours / bare, sahi, sahi / ours]


def main() -> None:
    options = arguments(__doc__).parse_args()
    board = cv2.imread(str(min((options.shared / "data/pku-market-pcb").rglob("*.jpg"))))
    with TemporaryDirectory() as folder, Peer(options.peer_python, "yolo") as peer:
        frame = Path(folder, "board.npy")
        np.save(frame, board)
        print_table(
            f"Median ms for a {board.shape[1]}x{board.shape[0]} board",
            ["model", "tiles, ours and SAHI's", "ours", "bare network", "ours / bare", "SAHI", "SAHI / ours"],
            [measure(peer, options.shared.absolute() / "peer-models" / name, frame) for name in MODELS],
        )


if __name__ == "__main__":
    main()
