"""Naming, novelty and grouping of real PE files, beside TLSH, imphash and a random forest; and the speed of extract.

The data folder holds pe_modules/labels.csv, pe_modules/records.jsonl.xz, and the files under pe_modules/files.
The part `peers` needs py-tlsh.
"""

import functools
import hashlib
import json
import lzma
import os
import re
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pefile
from common import header, row, run_parts, side_by_side, whole_process
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import adjusted_mutual_info_score, roc_auc_score

from fedsom import Atlas, extract, read_table
from fedsom.malware.ember import to_columns
from fedsom.malware.pe import extract_file

SCORES = ("next release named", "new-family AUROC", "AMI at 259 clusters")
STRING = re.compile(rb"[ -~]{4,}|(?:[ -~]\0){4,}")
DESCRIPTOR_SIZE = 20
SECTION_HEADER_SIZE = 40


@functools.cache
def labels(data):
    return pd.read_csv(data / "pe_modules/labels.csv")


@functools.cache
def contents(data):
    """The bytes of each labelled file."""
    paths = [path for path in (data / "pe_modules/files").rglob("*") if path.is_file()]
    by_hash = {hashlib.sha256(content).hexdigest(): content for content in map(Path.read_bytes, paths)}
    return [by_hash[sha256] for sha256 in labels(data).sha256]


@functools.cache
def records(data):
    return list(map(extract_file, contents(data)))


def released_records(data):
    with lzma.open(data / "pe_modules/records.jsonl.xz") as file:
        by_hash = {record["sha256"]: record for record in map(json.loads, file)}
    return [by_hash[sha256] for sha256 in labels(data).sha256]


def where(items, mask):
    return [item for item, is_chosen in zip(items, mask, strict=True) if is_chosen]


def fit_on_training_rows(data, all_records):
    known = labels(data)
    labelled = [record | {"family": family} for record, family in zip(all_records, known.family, strict=True)]
    return Atlas().fit(read_table(where(labelled, known.split == "train"), label="family"))


def scores(data, names, novelty, clusters):
    """`names` and `novelty` are of the rows outside training, and `clusters` of all rows."""
    known = labels(data)
    new = known[known.split != "train"]
    is_next = (new.split == "next_release").to_numpy()
    named = np.mean((np.asarray(names) == new.family.to_numpy())[is_next])
    return named, roc_auc_score(~is_next, novelty), adjusted_mutual_info_score(known.family, clusters)


def fedsom_scores(data, all_records):
    """The clusters come from a second map, of all rows and with no labels."""
    known = labels(data)
    placed = fit_on_training_rows(data, all_records).place(where(all_records, known.split != "train"))
    clusters = Atlas(n_clusters=known.family.nunique()).fit(all_records).clusters_
    return scores(data, placed.label, placed.novelty, clusters)


def blank_names(content):
    """Without its exports, and without any string outside the headers and the code but the names of its imports."""
    pe = pefile.PE(data=content, fast_load=True)
    pe.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
    blank = bytearray(content)
    for section in pe.sections:
        if not section.IMAGE_SCN_MEM_EXECUTE:
            span = slice(section.PointerToRawData, section.PointerToRawData + section.SizeOfRawData)
            blank[span] = STRING.sub(lambda string: bytes(len(string[0])), content[span])

    def restore(start, size):
        blank[start : start + size] = content[start : start + size]

    for library in getattr(pe, "DIRECTORY_ENTRY_IMPORT", []):
        restore(library.struct.get_file_offset(), DESCRIPTOR_SIZE)
        restore(pe.get_offset_from_rva(library.struct.Name), len(library.dll))
        for entry in library.imports:
            restore(entry.thunk_offset, entry.struct_table.sizeof())
            if entry.name_offset:
                restore(entry.name_offset, len(entry.name))
    struct.pack_into("<8x", blank, pe.OPTIONAL_HEADER.DATA_DIRECTORY[0].get_file_offset())
    return bytes(blank)


def without_words(record):
    return record | {"strings": record["strings"] | {"words": []}}


def add_imports(content, imports):
    """With a further section, which holds the import directory with a descriptor for each (library, function) more."""
    pe = pefile.PE(data=content, fast_load=True)
    optional = pe.OPTIONAL_HEADER
    directory = optional.DATA_DIRECTORY[1]
    descriptors = b""
    while directory.Size and any(old := pe.get_data(directory.VirtualAddress + len(descriptors), DESCRIPTOR_SIZE)):
        descriptors += old
    address = optional.SizeOfImage
    tables_address = address + len(descriptors) + DESCRIPTOR_SIZE * (len(imports) + 1)
    tables = b""
    for library, function in imports:
        thunks = tables_address + len(tables)
        tables += struct.pack("<2Q", thunks + 16, 0) + b"\0\0" + function.encode() + b"\0"
        descriptors += struct.pack("<I8x2I", thunks, tables_address + len(tables), thunks)
        tables += library.encode() + b"\0"
    section = descriptors + bytes(DESCRIPTOR_SIZE) + tables
    section += bytes(-len(section) % optional.FileAlignment)

    section_header = pe.sections[-1].get_file_offset() + SECTION_HEADER_SIZE
    pe.FILE_HEADER.NumberOfSections += 1
    optional.SizeOfImage += len(section) + -len(section) % optional.SectionAlignment
    directory.VirtualAddress = address
    directory.Size = len(descriptors) + DESCRIPTOR_SIZE
    image = pe.write()
    image += bytes(-len(image) % optional.FileAlignment)
    fields = (b".idata2", len(section), address, len(section), len(image), 0xC000_0040)
    struct.pack_into("<8s4I12xI", image, section_header, *fields)
    return bytes(image + section)


def families(data):
    header("fedsom, from", *SCORES)
    row("the files", *fedsom_scores(data, records(data)))
    row("records of version 0.1", *fedsom_scores(data, released_records(data)))
    blanked = [without_words(extract_file(blank_names(content))) for content in contents(data)]
    row("files with names, exports and strings blanked", *fedsom_scores(data, blanked))


def changed_files(data):
    """The imports that are added are drawn from those of all the files, each function alike."""
    rng = np.random.default_rng(0)
    is_next = labels(data).split == "next_release"
    originals = where(contents(data), is_next)
    all_imports = {
        function: library
        for record in records(data)
        for library, functions in record["imports"].items()
        for function in functions
    }

    def with_unused_imports(content, record):
        own = {function for functions in record["imports"].values() for function in functions}
        functions = rng.choice(sorted(all_imports.keys() - own), 20, replace=False).tolist()
        changed = extract_file(add_imports(content, [(all_imports[function], function) for function in functions]))
        assert changed["general"]["imports"] == record["general"]["imports"] + 20
        return changed

    changes = {
        "none": where(records(data), is_next),
        "10% random bytes appended": [extract_file(content + rng.bytes(len(content) // 10)) for content in originals],
        "20 unused imports added": list(map(with_unused_imports, originals, where(records(data), is_next))),
    }
    atlas = fit_on_training_rows(data, records(data))
    placed = {name: atlas.place(changed) for name, changed in changes.items()}
    header("change to the next releases", "keep their label", "`known`", "`unfamiliar`")
    for name, answers in placed.items():
        shares = [np.mean(answers.verdict == verdict) for verdict in ("known", "unfamiliar")]
        row(name, np.mean(answers.label == placed["none"].label), *shares)


def distance_scores(data, distances):
    """By the nearest training file, and by average linkage."""
    known = labels(data)
    is_training = (known.split == "train").to_numpy()
    to_training = distances[~is_training][:, is_training]
    names = known.family.to_numpy()[is_training][to_training.argmin(axis=1)]
    clusters = fcluster(linkage(squareform(distances), "average"), known.family.nunique(), "maxclust")
    return scores(data, names, to_training.min(axis=1), clusters)


def peers(data):
    import tlsh

    known = labels(data)
    is_training = (known.split == "train").to_numpy()
    header("peer", *SCORES)
    digests = list(map(tlsh.hash, contents(data)))
    row("TLSH", *distance_scores(data, np.array([[tlsh.diff(a, b) for b in digests] for a in digests], float)))

    imphashes = pd.Series([record["imphash"] for record in records(data)])
    family_of = known.family[is_training].groupby(imphashes).agg(lambda names: names.mode()[0])
    names = imphashes[~is_training].map(family_of)
    row("imphash; a cluster for each", *scores(data, names, names.isna(), imphashes))

    columns = to_columns(records(data), known.sha256).numbers.astype(np.float32).toarray()
    forest = RandomForestClassifier(random_state=0).fit(columns[is_training], known.family[is_training])
    votes = forest.predict_proba(columns[~is_training])
    named, auroc, _ = scores(data, forest.classes_[votes.argmax(axis=1)], -votes.max(axis=1), known.family)
    row("random forest on amounts and indicators", named, auroc, "")


def speed(data):
    """All processes share one core, and their start is included."""
    folder = data / "pe_modules/files"
    paths = [path for path in folder.rglob("*") if path.is_file()]
    megabytes = sum(path.stat().st_size for path in paths) / 1e6

    def parse_with_pefile():
        for path in paths:
            pefile.PE(data=path.read_bytes(), fast_load=True).parse_data_directories([0, 1])

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "records.jsonl")
        extract(paths[:2], output, jobs=1)
        timings = side_by_side(lambda: extract(folder, output, jobs=1), parse_with_pefile)
        kilobytes = output.stat().st_size / len(paths) / 1e3
    os.sched_setaffinity(0, cores)
    header("on one core", "MB/s")
    for name, (seconds, _) in zip(("fedsom extract", "pefile alone, for imports and exports"), timings, strict=True):
        row(name, f"{megabytes / seconds:.0f}")
    print(f"\n{len(paths):,} files of {megabytes:.0f} MB; a record takes {kilobytes:.1f} KB.")


def variant(record, rng):
    """Of a made-up relative: a fifth of its words and of its sketch occur in no other file."""
    words = [word if rng.random() > 0.2 else rng.bytes(6).hex() for word in record["strings"]["words"]]
    hashes = np.frombuffer(bytes.fromhex(record["sketch"]), ">u4")
    others = rng.integers(hashes.max(), size=len(hashes))
    sketch = np.where(rng.random(len(hashes)) > 0.2, hashes, others).astype(">u4").tobytes().hex()
    return record | {"sha256": rng.bytes(32).hex(), "sketch": sketch, "strings": record["strings"] | {"words": words}}


def memory(data, n_records=100_000):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "records.jsonl")
        with path.open("w") as file:
            for at in rng.integers(len(labels(data)), size=n_records):
                record = variant(records(data)[at], rng) | {"family": labels(data).family[at]}
                print(json.dumps(record, separators=(",", ":")), file=file)
        fit = [sys.executable, "-m", "fedsom", "fit", path, "--label", "family", "-o", Path(scratch, "map.fsom")]
        _, megabytes = whole_process(*fit)
        header("records", "on disk, MB", "peak memory of fit, MB")
        row(f"{n_records:,}", f"{path.stat().st_size / 1e6:.0f}", f"{megabytes:.0f}")


if __name__ == "__main__":
    run_parts(__doc__, families, changed_files, peers, speed, memory)
