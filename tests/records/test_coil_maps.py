import json

from edgeinspect.core.verdicts import StripPlace
from edgeinspect.records.coil_maps import CoilMaps
from tests.records.made_parts import started
from tests.stations import wait_until


def dent(start_m, end_m):
    return {"label": "dent", "score": 0.9, "along_m": (start_m, end_m), "across_mm": (1.0, 2.0)}


def mapping(folder):
    return started(CoilMaps(lambda: folder, blocking=False))


def maps_in(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("C*.json"))]


def test_a_map_is_saved_while_the_line_stands(tmp_path):
    with mapping(tmp_path) as station:
        for frame in range(20):
            station.give("accept", strip=StripPlace("C1", frame * 7.5, 7.5, 800), starts_coil=not frame)
        wait_until(lambda: [saved["length_m"] for saved in maps_in(tmp_path)] == [150], timeout_s=20)


def test_a_coil_with_the_name_of_the_last_gets_its_own_map(tmp_path):
    with mapping(tmp_path) as station:
        for length_m in (1, 2):
            station.give("accept", strip=StripPlace("C1", 0, length_m, 800), starts_coil=True)
    assert [saved["length_m"] for saved in maps_in(tmp_path)] == [1, 2]


def test_after_a_restart_the_map_goes_on_and_shows_the_gap(tmp_path):
    with mapping(tmp_path) as station:
        station.give("scrap", strip=StripPlace("C1", 0, 1, 800, growing=(dent(0.9, 1),)), starts_coil=True)
        station.give("scrap", strip=StripPlace("C1", 1, 1, 800, growing=(dent(0.9, 1.5),)))
    with mapping(tmp_path) as station:
        station.parts = 10
        station.give("uninspected", strip=StripPlace("C1", 5, 1, 800))
        station.give("scrap", strip=StripPlace("C1", 6, 1, 800, growing=(dent(6.2, 6.3),)))
    (saved,) = maps_in(tmp_path)
    assert (saved["length_m"], saved["uninspected_m"]) == (7, [[2, 6]])
    assert [(defect["along_m"], defect["part"]) for defect in saved["defects"]] == [([0.9, 1.5], 1), ([6.2, 6.3], 12)]


def test_maps_go_to_the_folder_of_a_recipe_that_came_after_the_start(tmp_path):
    folders = [None]
    with started(CoilMaps(lambda: folders[-1], blocking=True)) as station:
        station.give("accept")
        folders.append(tmp_path)
        station.give("accept", strip=StripPlace("C1", 0, 1, 800), starts_coil=True)
    assert len(maps_in(tmp_path)) == 1
