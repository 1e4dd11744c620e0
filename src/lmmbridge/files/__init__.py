"""Reading users' files, and writing ours."""

from lmmbridge.files.reading import read_data, read_table, read_text
from lmmbridge.files.writing import write_table, write_text

__all__ = ["read_data", "read_table", "read_text", "write_table", "write_text"]
