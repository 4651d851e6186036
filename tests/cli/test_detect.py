import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw

import steadfit as sf
from steadfit.io import read


def test_the_coins_radii_as_a_table(run):
    run("detect circle coins.png --table t.csv --out o.csv --plot p.png")
    table, edges = pl.read_csv("t.csv"), pl.read_csv("o.csv")
    assert sorted(table["radius"]) == pytest.approx([25, 28, 31, 34, 42], abs=0.05)
    first = edges.filter(label=0)
    distance = np.hypot(first["x"] - table["center[0]"][0], first["y"] - table["center[1]"][0])
    np.testing.assert_allclose(first["residual"], distance - table["radius"][0], atol=1e-9)


def test_a_cloud_is_labelled_by_shape(documents):
    (found,) = documents("detect plane,cylinder,sphere scan.xyz --where z=:1 --out o.ply")
    assert sorted(shape["model"] for shape in found["shapes"]) == ["cylinder", "plane", "sphere"]
    cloud = read("o.ply")
    assert found["n_skipped"] == np.count_nonzero(cloud["z"] > 1)
    assert (cloud["label"][cloud["z"] > 1] == -1).all()
    for label, shape in enumerate(found["shapes"]):
        assert np.count_nonzero(cloud["label"] == label) == shape["n_inliers"]
    assert len(set(cloud["red"] + 256 * cloud["green"])) == 4


def test_finding_nothing_is_a_result(documents):
    Image.new("L", (60, 40), 90).save("blank.png")
    (found,) = documents("detect circle blank.png --table t.csv --plot p.png --out o.csv")
    assert found["shapes"] == []
    assert pl.read_csv("t.csv").is_empty()


def test_a_curve_cannot_be_detected(run):
    assert "is a curve" in run("detect linear line.csv", status=2).stderr


def test_fit_on_an_image_gives_the_best_instance(documents):
    (found,) = documents("fit circle coins.png --plot p.png")
    assert found["params"]["radius"] == pytest.approx(42, abs=0.05)
    with Image.open("coins.png") as image:
        assert sf.fit("circle", image).params["radius"] == found["params"]["radius"]


def test_a_template_from_a_table_of_vertices(documents):
    wedge = np.array([(0, 0), (40, 0), (10, 25)])
    np.savetxt("wedge.csv", wedge, delimiter=",", header="x,y", comments="")
    picture = Image.new("L", (160, 120), 30)
    ImageDraw.Draw(picture).polygon([*map(tuple, (2 * wedge + (40, 30)).tolist())], fill=200)
    picture.save("wedge.png")
    (found,) = documents("detect template wedge.png --outline wedge.csv --plot p.png")
    (shape,) = found["shapes"]
    assert shape["params"]["scale"] == pytest.approx(2, rel=0.04)
    assert shape["params"]["position"] == pytest.approx([40, 30], abs=1.5)
