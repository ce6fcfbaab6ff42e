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
    import io

    if not isinstance(message, email.message.Message):
        raise TypeError(
            "a message must be bytes, an email.message.Message, or a str of plain text,"
            f" not {type(message).__name__}"
        )
    output = io.BytesIO()

    class Generator(email.generator.BytesGenerator):
        """Writes any text, as a message that was parsed from a `str` may hold any."""

        def write(self, s: str) -> None:
            self._fp.write(s.encode(errors="surrogateescape"))  # type: ignore[attr-defined]

    # Nothing is folded or quoted afresh, so the message keeps the identity of its bytes.
    Generator(output, mangle_from_=False, maxheaderlen=0).flatten(message)
    return output.getvalue() if message.keys() else _NO_HEADERS + output.getvalue().lstrip(b"\r\n")
