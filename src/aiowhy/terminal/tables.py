"""Tables, which give up columns on a narrow terminal."""

from rich.cells import cell_len
from rich.table import Column, Table

# A column of words can wrap, and is still readable at this width.
_WRAPPED_WIDTH = 14
_GAP = 2


def bare_table(*columns: Column) -> Table:
    return Table(*columns, box=None, pad_edge=False, header_style="bold underline")


def new_table(first: str, *figures: str) -> Table:
    return bare_table(
        Column(first, overflow="fold"), *(Column(title, justify="right", no_wrap=True) for title in figures)
    )


def fitted(table: Table, width: int, *spare: str) -> Table:
    """Leave out the columns titled `spare`, in that order, until the others have room."""
    columns = table.columns
    for title in spare:
        if sum(_least_width(column) + _GAP for column in columns) - _GAP > width:
            columns = [column for column in columns if str(column.header) != title]
    narrower = bare_table(*columns)
    narrower.rows = table.rows
    return narrower


def _least_width(column: Column) -> int:
    widest = max(cell_len(str(cell)) for cell in (column.header, *column.cells))
    return widest if column.no_wrap else min(widest, _WRAPPED_WIDTH)
