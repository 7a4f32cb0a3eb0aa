"""Save small files as their users would, and look at the tasks that they give."""

import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def fields(task):
    """Return each example as a plain dict."""
    return [dict(example.items()) for example in task.examples]


def answers(task):
    return [example.get("answer") for example in task.examples]


def xlsx(*rows, **sheets):
    """Return the bytes of a workbook with one sheet of `rows`, or with a sheet for each keyword."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in (sheets or {"Sheet1": rows}).items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    return saved(book)


def saved(book):
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()
