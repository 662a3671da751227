"""Files that fedsom knows and does not read, so that a refusal can call each by its name."""

import re

from fedsom.tables.readers.source import Source

_CONVERT = "Save its table as Parquet or CSV."
_UNPACK = "Unpack it, and name the table."
_SAMPLE = "To make a table of such files, run: fedsom extract"

# What the file starts with, what it is, and what to do.
_KNOWN: tuple[tuple[bytes, str, str], ...] = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the data", "Fetch the data with: git lfs pull"),
    (rb"\x80[\x02-\x05]", "a Python pickle", f"Loading one can run code, so fedsom never does. {_CONVERT}"),
    (rb"MATLAB \d", "a MATLAB file", "Save its array with numpy.save."),
    (rb"\x89HDF\r\n", "an HDF5 file", _CONVERT),
    (rb"ORC[\x00-\x1f]", "an ORC file", _CONVERT),
    (rb"Obj\x01", "an Avro file", _CONVERT),
    (rb"RD[XA]\d\n|X\n\x00\x00\x00", "an R data file", _CONVERT),
    (rb"\$FL[23]@", "an SPSS file", _CONVERT),
    (rb"<stata_dta>", "a Stata file", _CONVERT),
    (rb"FCS\d\.\d {4}", "a flow cytometry (FCS) file", _CONVERT),
    (rb".{8}DUCK.\x00", "a DuckDB database", _CONVERT),
    (rb".{16}\xde\xc0\xef\xbe", "an LMDB database", "For SOREL-20M, give one of its .npz files."),
    (
        rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\x4d\x3c\xb2\xa1|\n\r\r\n.{4}(\x4d\x3c|\x1a\x2b)",
        "a packet capture",
        "Make a table of its flows first, such as conn.log with: zeek -r FILE",
    ),
    (rb"ElfFile\x00", "a Windows event log", "Export it as CSV or JSON Lines."),
    (rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb"MZ.*\x00|\x7fELF|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|dex\n0", "an executable", _SAMPLE),
    (rb"%PDF-", "a PDF document", _CONVERT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "a picture", "Save the pixels of many pictures as one .npy array."),
    (rb"(?i:(\xef\xbb\xbf)?\s*<(!doctype html|html))", "a web page", "If it was a download, fetch the raw file."),
    (rb"(\xef\xbb\xbf)?\s*<\?xml ", "an XML document", _CONVERT),
)
# A member that a zip file of this kind has.
_KNOWN_ZIPS = (
    ("fedsom.json", "a map or a site's message", "Check the order of the arguments."),
    ("AndroidManifest.xml", "an Android package", _SAMPLE),
    ("META-INF/MANIFEST.MF", "a Java archive", _SAMPLE),
    ("word/document.xml", "a Word document", _CONVERT),
)
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


def refusal(source: Source) -> str | None:
    """What the file is and what to do, if it is of a kind that is known not to be read."""
    for start, kind, advice in _KNOWN:
        if re.match(start, source.head, re.DOTALL):
            return f"It is {kind}. {advice}"
    for member, kind, advice in _KNOWN_ZIPS:
        if member in source.zip_names:
            return f"It is {kind}. {advice}"
    if source.head.startswith(_COMPOUND_FILE) and source.suffix != ".xls":
        return "It is an old Office document or an installer. If it is a workbook, end its name with .xls."
    return None
