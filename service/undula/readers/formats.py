"""Choose the reader for some bytes."""

from undula.core.errors import Invalid, Unreadable
from undula.readers import binary, rows
from undula.readers.block import find_block
from undula.readers.delimited import read_table
from undula.readers.options import ReadOptions
from undula.readers.sources import unzip
from undula.readers.table import Signal, Table


def read_file(data: bytes, name: str, options: ReadOptions, limit: int) -> Table | list[Signal]:
    """The content decides the format. The name matters only to the UCR layout."""
    data = unzip(data, limit)
    if not data:
        raise Unreadable("the file is empty")
    if binary.is_wav(data):
        return binary.read_wav(data, limit)
    if binary.is_npy(data):
        if options.layout == "ucr":
            raise Invalid("--layout ucr is for text; put .npy files in a folder for each class")
        content = binary.read_npy(data, limit, rows=options.layout == "rows")
    elif rows.is_ts(data):
        return rows.read_ts(data, limit)
    else:
        block = find_block(data, options)
        by_column = options.columns or options.time_column
        layout = options.layout or ("ucr" if not by_column and rows.is_ucr(name, block) else "columns")
        if layout != "columns":
            return rows.read_rows(data, block, options, limit, labelled=layout == "ucr")
        content = read_table(data, block, options, limit)
    if isinstance(content, Table) and not options.layout and not options.columns:
        width, length = len(content.columns), len(content.columns[0].values)
        if width > length and width >= rows.SHORTEST and not any(column.name for column in content.columns):
            raise Invalid(
                f"the file has {length} rows of {width} columns and no header, so each row may be a signal; "
                "give --layout rows, --layout ucr if each starts with its label, or --layout columns"
            )
    return content
