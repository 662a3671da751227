import io
import json
import tracemalloc
import zipfile
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import sparse

from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix


@dataclass(frozen=True)
class Part:
    order: Array
    scale: float = 1.0

    def __post_init__(self):
        archive.expect_indices(self.order, 3, "an order")


@dataclass(frozen=True)
class BoxState:
    name: str
    rows: Matrix
    parts: tuple[Part, ...]
    words: tuple[str, ...]
    by_name: dict[str, Part | None]
    count: int | None
    flag: bool = False


def box(**changes):
    part = Part(np.array([2, 0, 1], np.uint8), np.float32(0.5))
    rows = np.asfortranarray(np.arange(3000, dtype=np.float32).reshape(100, 30))
    whole = BoxState("<b>\x00é\udc80", rows, (part, part), ("007", "NA"), {"type": part, "": None}, np.int64(7), True)
    return replace(whole, **changes)


def opened(data, **options):
    return archive.from_bytes(BoxState, data, "the box", **options)


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as file:
        return {name: file.read(name) for name in file.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as file:
        for name, data in contents.items():
            file.writestr(name, data)
    return buffer.getvalue()


def edited(change, value=None):
    contents = members(archive.to_bytes(value or box()))
    document = json.loads(contents["fedsom.json"])
    change(document)
    return zipped({**contents, "fedsom.json": json.dumps(document)})


def with_rows(data):
    return zipped({**members(archive.to_bytes(box())), "0.npy": data})


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_round_trip_through_a_file(tmp_path):
    archive.save(box(), tmp_path / "box")
    back = archive.load(BoxState, tmp_path / "box")
    assert (back.name, back.words, back.count, back.flag) == (box().name, ("007", "NA"), 7, True)
    np.testing.assert_array_equal(back.rows, box().rows, strict=True)
    assert [(part.order.tolist(), part.scale) for part in back.parts] == [([2, 0, 1], 0.5)] * 2
    assert back.by_name["type"].order.dtype == np.uint8
    assert back.by_name[""] is None
    assert archive.to_bytes(back) == archive.to_bytes(box()) == (tmp_path / "box").read_bytes()


@pytest.mark.parametrize("rows", [np.zeros((0, 4)), np.array(2.5), np.array([True, False]), np.eye(4)[::2, ::-1]])
def test_odd_arrays_come_back_whole(rows):
    np.testing.assert_array_equal(opened(archive.to_bytes(box(rows=rows, parts=(), words=()))).rows, rows, strict=True)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_rows_come_back_sparse(form):
    cells = np.triu(np.arange(9.0).reshape(3, 3))
    np.testing.assert_array_equal(opened(archive.to_bytes(box(rows=form(cells)))).rows.toarray(), cells)


@pytest.mark.parametrize("rows", [np.array([np.nan]), np.array(["text"]), np.array([None])])
def test_what_could_not_be_opened_is_not_saved(rows, tmp_path):
    with pytest.raises(FedsomError, match="finite numbers"):
        archive.save(box(rows=rows), tmp_path / "box")
    assert not list(tmp_path.iterdir())


def test_a_file_from_before_a_field_was_added_opens():
    assert opened(edited(lambda document: document["content"].pop("flag"))).flag is False


def test_a_zip_that_was_packed_again_opens():
    assert opened(zipped(members(archive.to_bytes(box())), zipfile.ZIP_DEFLATED)).count == 7


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(FedsomError, match=r"the box has format 99.*Upgrade"):
        opened(edited(lambda document: document.update(format=99)))


def test_another_kind_of_fedsom_file_is_named():
    with pytest.raises(FedsomError, match="is a fedsom part, not the box expected"):
        opened(archive.to_bytes(Part(np.array([1]))))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(FedsomError, match=f"Cannot read .*{path.name}"):
            archive.load(BoxState, path)


@pytest.mark.parametrize(
    "data",
    [
        *(b"", b"a,b\n1,2\n", npy(np.eye(2)), zipped({"X.npy": npy(np.eye(2))})),
        *(zipped({"fedsom.json": text}) for text in ("[]", "null", "{", "[" * 100_000, b"\xff\xfe\xff")),
    ],
    ids=lambda data: f"{len(data)} bytes",
)
def test_foreign_files_are_refused(data):
    with pytest.raises(FedsomError, match="the box is damaged or is not a fedsom box"):
        opened(data)


def test_every_truncation_is_refused():
    data = archive.to_bytes(box(rows=np.eye(2)))
    for size in range(0, len(data), 3):
        with pytest.raises(FedsomError, match="damaged"):
            opened(data[:size])


@pytest.mark.parametrize(
    ("field", "value", "reason"),
    [
        ("name", 3, "expected str"),
        ("count", "3", "expected int or NoneType"),
        ("count", {"type": "int"}, "a plain int"),
        ("words", ["a", None], "expected str"),
        ("rows", {"type": "Part"}, "expected ndarray or csr_array"),
        ("rows", {"type": "ndarray", "file": "1.npy"}, "1.npy"),
        ("parts", [{"type": "Part", "order": {"type": "ndarray", "file": "1.npy"}, "scale": np.nan}], "finite"),
        ("surprise", 1, "surprise"),
    ],
)
def test_only_the_hinted_types_are_built(field, value, reason):
    with pytest.raises(FedsomError, match=reason):
        opened(edited(lambda document: document["content"].update({field: value})))


def test_invariants_are_checked_on_reading():
    with pytest.raises(FedsomError, match="an order in range"):
        opened(zipped({**members(archive.to_bytes(box())), "1.npy": npy(np.array([3]))}))


@pytest.mark.parametrize(
    "data",
    [
        npy(np.array([{}], object)),
        npy(np.array([np.inf])),
        npy(np.zeros(4)).replace(b"(4,), }" + b" " * 10, b"(40000000000,), }"),
        npy(np.zeros(4)).replace(b"(4,), }", b"(4, ((("),
    ],
    ids=["pickled", "infinite", "overstated", "unclosed header"],
)
def test_bad_arrays_are_refused(data):
    with pytest.raises(FedsomError, match="damaged"):
        opened(with_rows(data))


def test_sparse_indices_outside_the_matrix_are_refused():
    def narrow(document):
        document["content"]["rows"]["shape"] = [3, 2]

    with pytest.raises(FedsomError, match="damaged"):
        opened(edited(narrow, box(rows=sparse.csr_array(np.eye(3)))))


def test_a_zip_bomb_is_refused_before_it_is_unpacked():
    bomb = zipped({**members(archive.to_bytes(box())), "0.npy": npy(np.zeros(5_000_000))}, zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    with pytest.raises(FedsomError, match="unpack to far more"):
        opened(bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_a_size_limit_is_kept():
    with pytest.raises(FedsomError, match="at most 1,000 bytes"):
        opened(archive.to_bytes(box()), most_bytes=1000)


def scrambled(data, rng, within=None):
    data = bytearray(data)
    for at in rng.integers(within or len(data), size=rng.integers(1, 4)):
        data[at] = rng.integers(256) if rng.random() < 0.5 else rng.choice(list(b"0123456789-,()[]{}'\"\n"))
    return bytes(data)


def test_changed_bytes_are_refused_or_change_nothing():
    rng, data, refused = np.random.default_rng(0), archive.to_bytes(box(rows=np.eye(2))), 0
    for _ in range(1500):
        try:
            assert archive.to_bytes(opened(scrambled(data, rng))) == data
        except FedsomError:
            refused += 1
    assert refused > 1000


@pytest.mark.filterwarnings("ignore")
def test_changed_members_with_good_checksums_raise_no_other_error():
    rng, refused = np.random.default_rng(1), 0
    contents = members(archive.to_bytes(box(rows=sparse.csr_array(np.eye(3)))))
    for name in rng.choice([*contents, "fedsom.json", "fedsom.json"], 2000):
        try:
            opened(zipped({**contents, name: scrambled(contents[name], rng)}))
        except FedsomError:
            refused += 1
    assert refused > 1000
