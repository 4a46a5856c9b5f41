"""The decoding policy for every text file that a user or another program writes."""

import codecs
import re
from pathlib import Path

# UTF-32 comes first, because its little-endian byte order mark starts with that of UTF-16.
_ENCODING_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def decode_text(content: bytes) -> str:
    """Decode text as Notepad, Excel or PowerShell may have saved it.

    A byte order mark selects UTF-8, UTF-16 or UTF-32. Without one, the text is UTF-8 if it is
    valid UTF-8, and Windows-1252 otherwise.

    Parameters
    ----------
    content
        The bytes of a text file.

    Returns
    -------
    str
        The text, with every line ending converted to a line feed and U+FFFD in place of each
        undecodable sequence.
    """
    encoding = next(
        (name for bom, name in _ENCODING_BY_BOM.items() if content.startswith(bom)), None
    )
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        text = content.decode(encoding or "cp1252", errors="replace")
    return re.sub(r"\r\n?", "\n", text)


def read_text_file(path: Path) -> str:
    """Read `path` and decode it with `decode_text`. Raises `OSError` if it is unreadable."""
    return decode_text(path.read_bytes())
