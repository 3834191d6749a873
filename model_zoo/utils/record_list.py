"""A list of records that converts to pandas, and displays as a table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pandas

RecordT = TypeVar("RecordT")

MAX_REPR_ROWS = 20
MAX_REPR_CELL_LENGTH = 40
FLOAT_FORMAT = "{:.3g}".format


class RecordList(list[RecordT]):
    """A list whose elements are the rows of a table. An element is a dict, or has a `summary` method that returns one.

    `print` and a notebook show all rows, and `repr` only the first and the last few.
    """

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a table with one row for each element. An `interval` becomes the columns `low` and `high`."""
        import pandas

        return pandas.DataFrame([_build_row(record) for record in self])

    def __str__(self) -> str:
        """Return the entire table as text."""
        return self._format_text()

    def __repr__(self) -> str:
        """Return the table as text, with at most `MAX_REPR_ROWS` rows, and with long cells truncated."""
        return self._format_text(max_rows=MAX_REPR_ROWS, max_colwidth=MAX_REPR_CELL_LENGTH)

    def _format_text(self, **limits: int) -> str:
        if not self:
            return "[]"
        return self.to_pandas().to_string(float_format=FLOAT_FORMAT, show_dimensions="truncate", **limits)

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(index=False, float_format=FLOAT_FORMAT)


def _build_row(record: Any) -> dict[str, object]:
    fields = record if isinstance(record, Mapping) else record.summary()
    row = {}
    for name, value in fields.items():
        if name == "interval":
            row["low"], row["high"] = value
        else:
            row[name] = value
    return row
