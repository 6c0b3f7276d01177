"""Runs the commands of docs/tutorial.md, as they stand on the page."""

import os
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.manual import DOCS, code_blocks
from tests.tiny_models import part

load_checkpoint = pytest.importorskip("edgeinspect.training.checkpoints").load_checkpoint


def follow_the_tutorial(folder, tiles, shortcuts):
    """What each block printed. `shortcuts` replace words in the commands."""
    first, *blocks = code_blocks(DOCS / "tutorial.md", "sh")
    assert first.startswith("export TILES=")
    assert all(any(words in block for block in blocks) for words in shortcuts)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "TILES": str(tiles), "PATH": path, "OMP_NUM_THREADS": "1"}
    printed = []
    for block in blocks:
        for words, shorter in shortcuts.items():
            block = block.replace(words, shorter)
        done = subprocess.run(["bash", "-ec", block], cwd=folder, env=environment, capture_output=True, text=True)
        printed.append(done.stderr + done.stdout)
        print(block, printed[-1])
        assert done.returncode == 0
    text = "\n".join(printed)
    shift = len(list((folder / "shift").iterdir()))
    assert re.search("^(FAIL|NOT PROVEN)$.*^not accepted$", text, re.MULTILINE | re.DOTALL)
    assert f"0 of {shift} verdicts flip." in text
    assert len(re.findall(rf"\d+ of {shift} verdicts flip", text)) == 2
    assert "Drift is not watched" not in text
    assert load_checkpoint(folder / "second").more_data == (folder / "reviewed",)
    assert all((folder / name).exists() for name in ("first.html", "limits.html", "second.html"))
    return text


def test_on_made_tiles(tmp_path, backbones):
    random = np.random.default_rng(0)
    for tile in range(30):
        left, top = random.integers(5, 40, 2).tolist()
        boxes = [(left, top, left + 16, top + 14)] * (tile % 3 == 1)
        picture, split = part(*boxes, size=(64, 64), seed=tile), "train" if tile < 24 else "val"
        mask = np.zeros((64, 64), np.uint8)
        mask[top : top + 14, left : left + 16] = 255
        for shot in (1, 2):
            name = f"{'blowhole' if boxes else 'free'}_exp{shot}_num_{1000 * tile + shot}.png"
            for folder, pixels in (("made/images", picture + 5 * shot), ("made-masks", mask)):
                (tmp_path / folder / split).mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(tmp_path / folder / split / name), pixels)
    shortcuts = {"--time 7m": "--epochs 9", "--time 1m": "--epochs 1"}
    text = follow_the_tutorial(tmp_path, tmp_path / "made", shortcuts)
    assert "6 parts in 12 shots" in text and "not usable" not in text


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_on_magnetic_tiles(tmp_path, shared):
    text = follow_the_tutorial(tmp_path, shared / "data/magnetic-tile", {})
    assert "35 parts in 202 shots" in text
