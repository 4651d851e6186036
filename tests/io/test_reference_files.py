import laspy
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from scenes.reference import NIST
from steadfit.io import read


@pytest.mark.parametrize(
    ("name", "rows", "names", "last"),
    [
        ("Atto550_DNA.txt", 4096, ["Chan", "Data"], [4096, 0]),
        ("OO_comma.txt", 2048, ["c1", "c2"], [884.34, 25.222]),
        ("avasoft8.txt", 401, ["Wave", "Sample"], [700, 63.696]),
        ("Doud_et_al_2018-neutdata.csv", 432, ["serum", "virus"], [3, 11.42857143]),
        ("talyrond_profile.xlsx", 3600, ["c1", "c2"], [359.9, 201.071398]),
    ],
)
def test_lab_files(reference_data, name, rows, names, last):
    table = read(reference_data / "lab_files" / name)
    assert (len(table), table.names[:2]) == (rows, names)
    assert_array_equal(np.asarray(table)[-1, :2], last)


def test_nist_files_are_found_below_their_preambles():
    files = sorted(NIST.glob("*/*.dat"))
    assert files
    for file in files:
        assert_array_equal(read(file), np.loadtxt(file, skiprows=60), err_msg=file.name)


def test_clouds(reference_data):
    files = sorted(reference_data.glob("clouds/*"))
    assert files
    for file in files:
        cloud = read(file)
        assert cloud.is_cloud
        assert np.isfinite(cloud).any()
        if file.suffix in (".las", ".laz"):
            assert_array_equal(cloud, laspy.read(file, laz_backend=laspy.LazBackend.Lazrs).xyz)
