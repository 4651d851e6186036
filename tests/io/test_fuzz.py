"""Seeded random text against the table finder."""

import contextlib
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from steadfit import InputError

PIECES = [
    *'0123456789,,;\t  \n\n\n\r".-e#:/|%(',
    "x",
    "NA",
    "ERR",
    "Total",
    "2024-01-02",
    "é",
    "²",
    "\0",
]


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_a_sound_table_or_an_input_error(load, seed):
    chance = random.Random(seed)
    tables = 0
    for _ in range(400):
        text = "".join(chance.choices(PIECES, k=chance.randrange(60)))
        with contextlib.suppress(InputError):
            table = load(text)
            assert table.to_frame().shape == (len(table), len(table.names)), text
            assert np.asarray(table).shape == (len(table), len(table.numeric_names)), text
            tables += 1
    assert tables > 100


@pytest.mark.parametrize("seed", range(4))
def test_a_dressed_table_gives_back_its_numbers(load, seed):
    chance = random.Random(seed)
    for _ in range(150):
        separator = chance.choice([",", ";", "\t", " ", "   ", "|", ", "])
        mark = "." if "," in separator else chance.choice(".,")
        width, height = chance.randint(2, 6), chance.randint(4, 20)
        numbers = np.round([[chance.gauss(0, 50) for _ in range(width)] for _ in range(height)], 2)
        cells = [[f"{value:.2f}".replace(".", mark) for value in row] for row in numbers]
        for row in chance.sample(range(height), chance.randrange(3)):
            at = chance.randrange(width)
            cells[row][at], numbers[row, at] = chance.choice(["NA", "#N/A", "nan", "ERR"]), np.nan
        names = [f"col{letter}" for letter in "ABCDEF"[:width]]
        lines = [separator.join(row) for row in cells]
        lines.insert(chance.randrange(height), chance.choice(["", "# paused at 12", "  "]))
        above = chance.sample(["Report", "Gain: 5", "", "Date: 2024-01-02 10:00", "a; b, c"], 3)
        units = chance.choice([[], [separator.join(["[mm]"] * width)]])
        below = chance.sample(["", "End", "# done", "-----"], 2)
        text = chance.choice(["\n", "\r\n"]).join(
            [*above, separator.join(names), *units, *lines, *below]
        )
        table = load(text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"])))
        assert table.names == names, text
        assert_array_equal(table, numbers, err_msg=text)
