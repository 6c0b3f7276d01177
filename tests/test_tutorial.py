"""Runs the commands of docs/tutorial.md, as they stand on the page."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.manual import DOCS, code_blocks
from tests.tiny_models import part

load_checkpoint = pytest.importorskip("edgeinspect.training.checkpoints").load_checkpoint


def follow_the_tutorial(folder, parts, shortcuts):
    """What each block printed. `shortcuts` replace words in the commands."""
    first, *blocks = code_blocks(DOCS / "tutorial.md", "sh")
    assert first.startswith("export PARTS=")
    assert all(any(words in block for block in blocks) for words in shortcuts)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PARTS": str(parts), "PATH": path}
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


def test_on_made_parts(tmp_path, backbones, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    random = np.random.default_rng(0)
    for number in range(48):
        left, top = random.integers(5, 40, 2).tolist()
        bad, folder = number % 3 == 1, tmp_path / "made" / ("teach" if number < 27 else "test")
        files = {"bad" if bad else "good": part(*[(left, top, left + 16, top + 14)] * bad, size=(64, 64), seed=number)}
        if bad:
            files["masks"] = np.zeros((64, 64), np.uint8)
            files["masks"][top : top + 14, left : left + 16] = 255
        for kind, pixels in files.items():
            (folder / kind).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / kind / f"{number}.png"), pixels)
    text = follow_the_tutorial(tmp_path, tmp_path / "made", {"--time 4m": "--epochs 9", "--time 1m": "--epochs 1"})
    assert "16 parts in 16 shots" in text and "not usable" not in text


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_on_commutators_it_ends_with_a_model_for_a_line(tmp_path, shared):
    started = time.monotonic()
    text = follow_the_tutorial(tmp_path, shared / "data/jobs/commutator", {})
    print(f"The tutorial took {time.monotonic() - started:.0f} s.")
    assert "113 parts in 113 shots" in text and "flatter" not in text
    escapes, false_rejects = (re.findall(rf"^{kind}: +(\d+) of", text, re.M) for kind in ("Escapes", "False rejects"))
    assert len(escapes) == 3 and max(map(int, escapes)) <= 1
    assert len(false_rejects) == 3 and max(map(int, false_rejects)) <= 8  # Up to five pictures are in shadow.
