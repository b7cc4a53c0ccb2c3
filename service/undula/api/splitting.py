"""Cuts a JSON list or object into its members, without reading them.

Each member is then read in its turn and fails alone, NaN and all. No parser offers that: they build every value
first, which for a large body takes seconds and many times its size.
"""

import numpy as np

from undula.core.errors import Unreadable

STRIDE = 2**18  # bytes looked at in one go: they stay in the cache, and other threads get their turns
_SPACE = b" \t\r\n"
_CLOSERS = {ord("["): ord("]"), ord("{"): ord("}")}
_QUOTE, _COMMA, _OPEN, _CLOSE, _CASE = map(np.uint8, b'",{} ')  # setting one bit turns [ and ] into { and }
_STEPS = np.zeros(256, np.int32)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def stripped(text: memoryview) -> memoryview:
    size = 64
    while text and (text[0] in _SPACE or text[-1] in _SPACE):
        head = bytes(text[:size])
        text = text[len(head) - len(head.lstrip(_SPACE)) :]
        tail = bytes(text[-size:])
        text, size = text[: len(text) - len(tail) + len(tail.rstrip(_SPACE))], STRIDE
    return text


def members(text: memoryview, most: int) -> list[memoryview] | None:
    """Those of `text`, which starts with its bracket and has no space after it. None if there are over `most`."""
    cuts, depth, quoted, escaped = [0], 0, False, False
    for start in range(0, len(text), STRIDE):
        piece = bytes(text[start : start + STRIDE])
        if escaped or b"\\" in piece:
            piece = (b"_" + piece[1:] if escaped else piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
            escaped = piece.endswith(b"\\")
        codes = np.frombuffer(piece, np.uint8)
        folded = codes | _CASE
        (marks,) = ((codes == _QUOTE) | (folded == _OPEN) | (folded == _CLOSE)).nonzero()
        # Each array has the state before the first mark, and then that after each mark.
        kinds = codes[marks]
        inside = np.logical_xor.accumulate(np.concatenate([[quoted], kinds == _QUOTE]))
        depths = np.concatenate([[depth], _STEPS[kinds] * ~inside[1:]]).cumsum()
        if len(closed := marks[depths[1:] == 0]) and start + closed[0] != len(text) - 1:
            raise Unreadable(
                f"the body is not valid JSON: more follows the end, at byte {start + closed[0] + 1}"
            )
        edges = np.concatenate([[0], marks, [len(codes)]])
        outermost = ((depths == 1) & ~inside).repeat(edges[1:] - edges[:-1])
        cuts += (((codes == _COMMA) & outermost).nonzero()[0][: most + 1] + start).tolist()
        if len(cuts) > most:
            return None
        depth, quoted = depths[-1], inside[-1]
    if depth or text[-1] != _CLOSERS[text[0]]:
        raise Unreadable(
            "the body is not valid JSON: it is truncated, or its brackets or quotes do not pair up"
        )
    found = [stripped(text[cut + 1 : end]) for cut, end in zip(cuts, [*cuts[1:], len(text) - 1], strict=True)]
    if len(found) > 1 and not all(found):
        at = cuts[list(map(bool, found)).index(False)] + 1
        kind = "list" if text[0] == ord("[") else "object"
        raise Unreadable(
            f"the body is not valid JSON: a value is missing beside a comma, at byte {at} of the {kind}"
        )
    return found if found[0] else []
