"""Mail as a Python program hands it over."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import email.message

Mail: TypeAlias = "bytes | bytearray | memoryview | str | email.message.Message"

# A header that is never counted, so that no line of a plain text can be taken for one.
_NO_HEADERS = b"Status:\n\n"


def as_bytes(mail: Mail) -> bytes:
    """Return a whole message. A `str` is plain text, with no headers."""
    if isinstance(mail, bytes | bytearray | memoryview):
        return bytes(mail)
    if isinstance(mail, str):
        return _NO_HEADERS + mail.encode(errors="replace")
    return _flattened(mail)


def _flattened(message: object) -> bytes:
    import email.generator
    import email.message
    import email.policy
    import io
    import re

    if not isinstance(message, email.message.Message):
        raise TypeError(
            "a message must be bytes, an email.message.Message, or a str of plain text,"
            f" not {type(message).__name__}"
        )
    output, policy = io.BytesIO(), message.policy
    lone = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the other surrogates stand for raw bytes
    if isinstance(policy, email.policy.EmailPolicy):
        policy = policy.clone(utf8=True)

    class Generator(email.generator.BytesGenerator):
        """Writes any text, as a message that was parsed from a `str` may hold any."""

        def write(self, s: str) -> None:
            data = lone.sub("?", s).encode(errors="surrogateescape")
            super().write(data.decode("ascii", "surrogateescape"))

    # Nothing is folded or quoted afresh, so a well-formed message keeps its identity.
    Generator(output, mangle_from_=False, maxheaderlen=0, policy=policy).flatten(message)
    return output.getvalue() if message.keys() else _NO_HEADERS + output.getvalue().lstrip(b"\r\n")
