"""Text exports as people save them: the same record, or a reason."""

import numpy as np
import pytest

from decode_ray.errors import UserError
from decode_ray.storage.observations import read_observation
from decode_ray.tabular import files

AE = 1e-21 * np.random.default_rng(0).normal(size=(2, 40))
AE[:, 20] = np.nan


def rows(template="{t},{a},{e}"):
    return "".join(template.format(i=i, t=15.0 * i, a=a, e=e) + "\n" for i, (a, e) in enumerate(AE.T))


CLEAN = "t,A,E\n" + rows()
SAME = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spreadsheet errors": CLEAN.replace("nan,nan", "#DIV/0!,#VALUE!"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned": "  t   A   E\n" + rows("{t:8} {a:26} \t {e:26} "),
    "case, units and order": "e (Hz),Time [s],a (Hz)\n" + rows("{e},{t},{a}"),
    "title": "TDI A and E, run 7\n2035,,\n\n" + CLEAN,
    "titles with numbers": "TDI A and E\nRun 3 of 2035\nt A E\n" + rows("{t} {a} {e}"),
    "comments": "# A year of data\n# columns: t [s], A, E\n# dt = 15\n" + rows("{t} {a} {e}") + "# end\n",
    "comment between header and rows": "t,A,E\n# step, 15\n" + rows(),
    "comments and no names": "# A noisy year\n" + rows("{t} {a} {e}"),
    "pandas index": ",t,A,E\n" + rows("{i},{t},{a},{e}").replace("nan", ""),
    "pandas index with spaces": " t A E\n" + rows("{i} {t} {a} {e}"),
    "pandas without names": ",0,1,2\n" + rows("{i},{t},{a},{e}"),
    "the T channel": "t,A,E,T\n" + rows("{t},{a},{e},{a}"),
    "a column of words": "run,t,A,E\n" + rows("first try,{t},{a},{e}"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "BOM and no names": "\ufeff" + rows(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n \n"),
    "trailing separators": rows("{t},{a},{e},"),
    "quotes": '"t","A","E"\n' + rows('"{t}","{a}","{e}"'),
    "no last newline": CLEAN.rstrip(),
}
REFUSED = {
    "empty": "t,A,E\n",
    "no table found": "Dear colleague,\nthe data follow.\n",
    "channel Z is missing": "# t X Y\n" + rows("{t} {a} {e}"),
    "channels are missing": "when,left,right\n" + rows(),
    "pytdi": "# t y12 y23\n" + rows("{t} {a} {e}"),
    "header names 4 columns": "t,X,Y,Z\n" + rows(),
    "first row has 1": "t A E\n-15  \n" + rows("{t} {a} {e}"),
    "2 unnamed": rows("{t},{a}"),
    "counts rows": rows("{i},{t},{a},{e}"),
    "not in seconds": "t (days),A,E\n" + rows(),
    "invalid value 'oops'": CLEAN.replace("nan", "oops"),
    "Expected 3 columns, got 2": CLEAN.replace("nan,nan", "nan"),
    "invalid value '2035": "t,A,E\n" + rows("2035-01-01T00:00:{i:02},{a},{e}"),
}


@pytest.mark.parametrize("name", SAME)
def test_variants_read_as_the_clean_file(tmp_path, name):
    (tmp_path / "file").write_bytes(SAME[name].encode())
    np.testing.assert_array_equal(read_observation(tmp_path / "file").channels, AE)


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(tmp_path, message):
    (tmp_path / "file").write_text(REFUSED[message])
    with pytest.raises(UserError, match=message):
        read_observation(tmp_path / "file")


def test_a_blank_gap_at_the_start_is_no_trailing_separator(tmp_path):
    (tmp_path / "file").write_text(
        "".join(f"{15 * i},,,\n" for i in range(-200, 0)) + rows("{t},{a},{e},0.5e-21").replace("0.5e-21", "1e-21", 1)
    )
    np.testing.assert_allclose(
        read_observation(tmp_path / "file").channels[0, 201:], (0.5e-21 - AE[0, 1:]) / np.sqrt(2)
    )


def test_a_cut_anywhere_in_the_last_row_is_noticed(tmp_path):
    for lost in range(2, len(CLEAN.splitlines()[-1]) + 1):
        (tmp_path / "file").write_text(CLEAN[:-lost])
        with pytest.raises(UserError, match="truncated"):
            read_observation(tmp_path / "file")


def test_a_file_too_large_to_keep_is_read_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_KEEP_BYTES", 0)
    monkeypatch.setattr("decode_ray.tabular.text._BLOCK_BYTES", 30)
    (tmp_path / "file").write_text(SAME["empty rows"])
    np.testing.assert_array_equal(read_observation(tmp_path / "file").channels, AE)
