import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undula.api import numbers, splitting
from undula.core.errors import Invalid, Unreadable

texts = st.text('"\\,[]{}: aé\ud800')
values = st.recursive(
    st.none() | st.floats() | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=12,
)


@given(st.lists(values, max_size=6), st.sampled_from([None, 0, 70]), st.sampled_from([1, 2, 3, 7, 2**18]))
def test_members_are_those_that_python_reads_wherever_the_strides_fall(found, indent, stride):
    text = memoryview(json.dumps(found, indent=indent).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "STRIDE", stride)
        members = splitting.members(text, max(len(found), 1))
        assert [json.dumps(json.loads(bytes(member))) for member in members] == list(map(json.dumps, found))
        assert len(found) < 2 or splitting.members(text, len(found) - 1) is None


@pytest.mark.parametrize("text", [b"[1,]", b"[,1]", b"[1] [2]", b"[[1]", b'["1]', b"[1}", b'["\\"]'])
def test_a_broken_list_is_refused(text):
    with pytest.raises(Unreadable):
        splitting.members(memoryview(text), 9)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**22), 10**22)), st.data())
def test_numbers_and_the_place_of_a_bad_one_do_not_depend_on_the_pieces(found, data):
    def read(entries):
        return numbers.read_numbers("x", memoryview(json.dumps(entries).encode()), 999)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numbers, "PIECE", data.draw(st.integers(30, 200)))
        np.testing.assert_array_equal(read(found), np.array(found, float))
        at, bad = (
            data.draw(st.integers(0, len(found))),
            data.draw(st.sampled_from([np.nan, "a,b", None, True])),
        )
        with pytest.raises(Invalid, match=rf"x\[{at}\] is"):
            read([*found[:at], bad, *found[at:]])
