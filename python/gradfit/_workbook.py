"""Converts a worksheet to CSV text, so that titles, padding and mixed cells parse as in CSV."""

from typing import Any

from python_calamine import CalamineWorkbook, CellError, MergedCellsNotSupported, SheetVisibleEnum

from gradfit import _core


def open_workbook(file: Any, path: bytes, sheet: str | None) -> _core.Source:
    """Opens ``sheet``, or by default the first visible sheet that is not empty."""
    workbook = CalamineWorkbook.from_filelike(file)
    visible_names = [
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.visible == SheetVisibleEnum.Visible
    ]
    if sheet is not None and sheet not in workbook.sheet_names:
        raise ValueError(f"it has no sheet {sheet!r}; use one of {workbook.sheet_names}")
    for name in visible_names if sheet is None else [sheet]:
        if rows := _read_rows(workbook, name):
            return _core.make_text_source(_core.format_rows_as_csv(rows), path, f"sheet {name!r}")
    raise ValueError("it has no cells; check that it is the right file")


def _read_rows(workbook: CalamineWorkbook, name: str) -> list[list[Any]]:
    """Returns the cells of the sheet ``name``, row by row."""
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged_ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged_ranges = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    # Leading empty rows and columns are kept, so that line numbers equal the sheet's row numbers.
    # An error cell becomes its text, such as #DIV/0!, as in a CSV export.
    rows = [
        [cell.value if type(cell) is CellError else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    # The value of a vertically merged cell is copied to each of its rows.
    for (top, left), (bottom, right) in merged_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left == right < len(row):
                row[left] = rows[top][left]
    return rows
