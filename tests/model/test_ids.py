import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedsom.model import ids
from fedsom.model.ids import IdColumn
from fedsom.tables.categorical import Categorical

TEXTS = st.text("abAB01é/", max_size=7)


def column_of(*parts):
    return IdColumn.joined([IdColumn.of(Categorical.of(part)) for part in parts])


@given(first=st.lists(TEXTS, min_size=1), second=st.lists(TEXTS, min_size=1), wanted=TEXTS.filter(bool))
def test_packed_ids_answer_as_a_list_of_strings_does(first, second, wanted):
    texts = first + second
    column = IdColumn((*column_of(first).parts, *column_of(second).parts))
    assert column.take(slice(None)).values().tolist() == [text or None for text in texts]
    assert column.equal_to(wanted).tolist() == [at for at, text in enumerate(texts) if text == wanted]
    starts = [at for at, text in enumerate(texts) if text.lower().startswith(wanted.lower())]
    assert column.starting_with(wanted).tolist() == starts
    assert column.positions_in(["?", wanted]).tolist() == [1 if text == wanted else -1 for text in texts]
    kept = np.arange(len(texts)) % 2 == 0
    assert column.subset(kept).take(slice(None)).values().tolist() == [text or None for text in texts[::2]]


def test_small_parts_are_joined_and_full_ones_left_alone(monkeypatch):
    monkeypatch.setattr(ids, "_PART_IDS", 4)
    column = column_of(list("abcd"), ["e"], ["f", "g"], ["h", "i"])
    assert [len(part) for part in column.parts] == [4, 3, 2]
    assert column.take(np.array([8, 0, 5])).values().tolist() == ["i", "a", "f"]
