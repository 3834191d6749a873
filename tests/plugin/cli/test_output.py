"""Tables stay readable in a narrow terminal."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from striate.cli.output import SCORE_HEADER, print_table
from striate.cli.table_layout import COLUMN_GAP, ColumnSize, split_columns

ROW = ("cnn2_divnorm_cifar10", "block1.pool", 0.5, 0.25, [0.125, 0.375], 0.75, "8°, 28 px/°", "0123456789ab")


@pytest.fixture
def render_table(monkeypatch, capsys):
    def render(column_count, *arguments):
        monkeypatch.setenv("COLUMNS", str(column_count))
        monkeypatch.setenv("TTY_COMPATIBLE", "0")  # no escape sequences
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        print_table(*arguments)
        return capsys.readouterr().out

    return render


@pytest.mark.parametrize("column_count", [60, 80, 100, 120])
def test_no_value_is_broken_across_lines(render_table, column_count):
    output = render_table(column_count, SCORE_HEADER, [ROW])
    assert max(map(len, output.splitlines())) <= column_count
    for cell in ("cnn2_divnorm_cifar10", "block1.pool", "[0.125, 0.375]", "8°, 28 px/°", "0123456789ab"):
        assert cell in output


def test_long_benchmark_name_is_not_folded(render_table):
    name = "Marques2020_Cavanaugh2002-surround_suppression_index"
    assert name in render_table(80, SCORE_HEADER, [(name, *ROW[1:])])


def test_long_path_is_folded_without_loss(render_table):
    output = render_table(40, ("model", "score"), [("x" * 100, 0.5)])
    assert output.count("x") == 100


def test_cell_is_not_parsed_as_markup(capsys):
    print_table(("model",), [("[bold]name[/bold]",)])
    assert "[bold]name[/bold]" in capsys.readouterr().out


@given(st.lists(st.tuples(st.integers(1, 90), st.integers(0, 90)), min_size=1, max_size=20), st.integers(20, 200))
def test_blocks_fit_and_contain_each_column_once(widths, line_width):
    sizes = [ColumnSize(minimum, minimum + extra) for minimum, extra in widths]
    blocks = split_columns(sizes, line_width)
    assert [index for block in blocks for index in block if index > 0] == list(range(1, len(sizes)))
    for block in blocks:
        assert 0 in block
        assert sum(block.values()) + COLUMN_GAP * (len(block) - 1) <= line_width
