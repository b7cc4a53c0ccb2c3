"""A session's bytes as text, bound to one version of one model. A token is checked, but not signed."""

import base64
import zlib

from undula.core.errors import Invalid


def seal(form: str, version: str, session: bytes) -> str:
    """`form` names the layout of the bytes."""
    return f"{form}.{version}.{zlib.crc32(session):08x}.{base64.urlsafe_b64encode(session).decode()}"


def unseal(form: str, version: str, token: str) -> bytes:
    """Anyone can write a token, so this shows only that it arrived whole: its values must be checked too."""
    try:
        its_form, its_version, _, text = token.split(".")
        session = base64.urlsafe_b64decode(text)
    except ValueError:
        raise damaged("it is not a session token, or is cut short") from None
    if token != seal(its_form, its_version, session) or len(its_version) != len(version):
        raise damaged("its checksum does not match")
    if its_version != version:
        message = f"the token is from another model or version, {its_version!r}; this one is {version!r}"
        raise Invalid(message, "wrong_model")
    if its_form != form:
        message = (
            "the token is from an earlier release, or a later one, whose sessions differ; start a new session"
        )
        raise Invalid(message, "bad_token")
    return session


def damaged(why: str) -> Invalid:
    return Invalid(f"the token is damaged: {why}; expected the text of a `checkpoint` reply", "bad_token")
