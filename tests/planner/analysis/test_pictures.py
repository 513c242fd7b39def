from xml.etree import ElementTree

import imageio_ffmpeg
import numpy as np
import shapely
from PIL import Image, ImageColor

from benchmarks.synthetic import LANE_WIDTH
from nuplan_mdiff_planner.analysis.palette import COLOURS
from nuplan_mdiff_planner.analysis.pictures import write_film, write_still
from nuplan_mdiff_planner.analysis.street import lay_street


def pixels_of(image, name):
    """Those in the bird's-eye view, which is above the legend."""
    view = np.asarray(image.convert("RGB"))[image.height // 8 : image.height * 5 // 8]
    return (view == ImageColor.getrgb(COLOURS[name])).all(-1).sum()


def test_the_road_is_one_surface_with_lines_only_between_lanes(traces):
    street = lay_street([traces["red"]])
    (outline,) = street.surface
    assert shapely.Polygon(outline).bounds[1::2] == (-1.5 * LANE_WIDTH, 1.5 * LANE_WIDTH)
    assert set(np.concatenate(street.lane_lines)[:, 1].round(2)) == {-LANE_WIDTH / 2, LANE_WIDTH / 2}


def test_a_still_shows_the_scene_and_keeps_names_as_text(traces, tmp_path):
    write_still(tmp_path / "red.png", [traces["red"]], 30)
    with Image.open(tmp_path / "red.png") as image:
        assert min(pixels_of(image, name) for name in ("red", "ego", "road")) > 500
        assert pixels_of(image, "green") == 0
    write_still(tmp_path / "crash.svg", [traces["crash"]], 6)
    texts = {node.text for node in ElementTree.parse(tmp_path / "crash.svg").iter("{http://www.w3.org/2000/svg}text")}
    assert {"unsafe candidate", "recorded driver", "pedestrian 1", "N", "5 m"} <= texts
    assert any("</script><b>$x^$ {{7*7}} &amp;" in text for text in texts)


def test_films_have_a_frame_for_each_step(traces, tmp_path):
    scenes = [[traces["free"]], [traces["queue"]]]
    write_film(tmp_path / "drive.gif", scenes, pace=5)
    with Image.open(tmp_path / "drive.gif") as film:
        vehicles = []
        for frame in range(film.n_frames):
            film.seek(frame)
            vehicles.append(pixels_of(film, "vehicle") > 300)
    assert vehicles == [False] * 3 + [True] * 3
    write_film(tmp_path / "-a: b.mp4", scenes[:1], pace=5)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "-a: b.mp4") == (3, 0.3)
