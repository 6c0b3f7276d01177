"""The pretrained networks that `teach` and `train` start from. Fetching them is the only connection they make."""

import hashlib
import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeinspect.core.errors import ModelError
from edgeinspect.system.atomic_files import replacing

log = logging.getLogger(__name__)

FOLDER_VARIABLE = "EDGEINSPECT_BACKBONES"


@dataclass(frozen=True)
class Backbone:
    repository: str
    """Its name on Hugging Face."""
    sha256: str


# Both are under the Apache-2.0 licence.
BACKBONES = {
    "dinov2_small": Backbone(
        "timm/vit_small_patch14_dinov2.lvd142m", "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081"
    ),
    "mobilenet_v3": Backbone(
        "timm/mobilenetv3_large_100.ra_in1k", "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85"
    ),
}
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255
"""Both networks read RGB less this mean, over this deviation."""


def weights(name: str) -> dict[str, np.ndarray]:
    """Returns a backbone's tensors under timm's names, and downloads it on first use."""
    from safetensors.numpy import load_file

    return load_file(fetch(name))


def fetch(name: str) -> Path:
    """Returns the checked file, from the folder that EDGEINSPECT_BACKBONES names or else Hugging Face's cache."""
    backbone = BACKBONES[name]
    folder = os.environ.get(FOLDER_VARIABLE)
    path = Path(folder, f"{name}.safetensors") if folder else _download(backbone)
    if not path.is_file():
        raise ModelError(
            f"{FOLDER_VARIABLE} names {folder}, which has no {path.name}. On a computer with a network, run "
            "`edgeinspect teach --download -o FOLDER`, and copy that folder here."
        )
    if hashlib.sha256(path.read_bytes()).hexdigest() != backbone.sha256:
        raise ModelError(f"{path} is not the published {backbone.repository}. Delete it and download it again.")
    return path


def fetch_all(folder: Path | None = None) -> list[Path]:
    """Downloads every backbone. With `folder` they are also copied there, to be carried to a station."""
    paths = [fetch(name) for name in BACKBONES]
    if folder is None:
        return paths
    copies = [folder / f"{name}.safetensors" for name in BACKBONES]
    for path, copy in zip(paths, copies, strict=True):
        with replacing(copy) as scratch:
            shutil.copyfile(path, scratch)
    return copies


def _download(backbone: Backbone) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub

    file = "model.safetensors"
    # A cached copy is used without asking the hub for a newer one, since the checksum is pinned.
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(backbone.repository, file), str):
        return Path(cached)
    log.info("Downloading %s from Hugging Face.", backbone.repository)
    try:
        return Path(huggingface_hub.hf_hub_download(backbone.repository, file))
    except Exception as error:
        raise ModelError(
            f"Cannot download {backbone.repository} ({type(error).__name__}). On a computer with a network, run "
            f"`edgeinspect teach --download -o FOLDER`, copy that folder here, and set {FOLDER_VARIABLE} to it."
        ) from error
