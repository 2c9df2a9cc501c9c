import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skbert.exceptions import InputError
from skbert.utils.cells import as_category, cell_text, type_of_series
from skbert.utils.dates import read_times

FORMATS = [
    "%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M",
    "%d-%m-%y %H:%M", "%d/%b/%y %I:%M %p", "%d %B %Y %H:%M", "%b %d, %Y %H:%M",
    "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%dT%H:%M:%S.000Z", "%a %d/%m/%Y %H:%M",
]  # fmt: skip
MOMENTS = st.datetimes(datetime.datetime(2001, 1, 1), datetime.datetime(2030, 1, 1))


def read(cells, dayfirst=None):
    return read_times(cells, "row {}".format, "Pass {option:True}.", dayfirst)


@pytest.mark.parametrize("form", FORMATS)
@given(st.lists(MOMENTS, min_size=1, max_size=6))
def test_dates_are_read_as_written_and_their_column_is_recognised(form, moments):
    moments = [each.replace(second=0, microsecond=0) for each in moments]
    moments.append(datetime.datetime(2020, 3, 25))  # settles the order of day and month
    cells = pd.Series([each.strftime(form) for each in moments])
    assert read(cells).dt.tz_localize(None).tolist() == moments
    assert type_of_series(cells) == "date"


def test_the_order_of_day_and_month_is_never_guessed():
    cells = ["03/03/2024", "01/02/2024", "2024-01-05"]
    with pytest.raises(InputError, match=r"'01/02/2024' in row 1 could .*dayfirst=True"):
        read(cells)
    assert read(cells, dayfirst=True).dt.month.tolist() == [3, 2, 1]
    assert read(cells, dayfirst=False).dt.month.tolist() == [3, 1, 1]
    with pytest.raises(InputError, match=r"row 0 has the day first, and .* row 1 the month"):
        read(["13/02/2024", "02/13/2024"])
    with pytest.raises(InputError, match=r"row 0 has the day first"):
        read(["13/02/2024", "01/02/2024"], dayfirst=False)


def test_zones_numbers_and_gaps():
    later, earlier, gap = read(["2024-01-01 09:00-05:00", "2024-01-01 12:00+01:00", "N/A"])
    assert earlier < later
    assert pd.isna(gap)
    assert read(["10", "9", None]).rank().tolist()[:2] == [2, 1]


@pytest.mark.parametrize("cell", ["soon", "March", "10:30", "now", "2024-13-45"])
def test_what_is_no_date_is_named(cell):
    with pytest.raises(InputError, match=f"{cell!r} in row 1 is not a date"):
        read(["2024-01-01", cell])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2.5", "", "N/A", "-3e2"], "number"),
        ([True, None, False], "boolean"),
        (["TRUE", "false", ""], "boolean"),
        (["007", "007", "12", "12"], "category"),
        (["12345678901234567", "12345678901234567"], "category"),
        (["1.2.10", "1.2.10", "2.0.1", "2.0.1"], "category"),
        (pd.Categorical([1, 2, 3]), "category"),
        ([None, None], "category"),
        ([np.nan, np.nan], "category"),
        (["a@x.org", "b@x.org", "c@x.org"], "distinct"),
        (pd.to_datetime(["2024-01-01", None]), "date"),
    ],
)
def test_the_type_of_a_column(cells, expected):
    assert type_of_series(pd.Series(cells)) == expected


def test_one_value_has_one_spelling():
    alike = [[1, 1.0, "1", " 1.00", np.int8(1)], [True, "TRUE", np.True_], ["007"], [7], ["1.10"]]
    alike += [[1.1], ["NA"], [None, np.nan, pd.NA, pd.NaT, " "]]
    spellings = [{as_category(cell_text(value)) for value in values} for values in alike]
    assert [len(each) for each in spellings] == [1] * len(alike)
    assert len(set.union(*spellings)) == len(alike)
