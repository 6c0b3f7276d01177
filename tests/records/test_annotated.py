import cv2

from edgeinspect.records.annotated import AnnotatedPictures
from edgeinspect.system.images import find_images
from tests.records.made_parts import noise, started, view


def test_a_run_on_the_folder_above_passes_over_saved_pictures(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), noise().pixels)
    with started(AnnotatedPictures(tmp_path / "saved", blocking=True)) as station:
        station.give("scrap", view(0.9))
    assert [path.name for path in find_images(tmp_path)] == ["a.png"]
    assert [path.name for path in find_images(tmp_path / "saved")] == ["000001_scrap_a.jpg"]
