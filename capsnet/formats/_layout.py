"""What a user can say about how a table was saved."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """Each field is the setting of that name. None leaves it to the reader."""

    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    encoding: str | None = None
    sheet: str | None = None
