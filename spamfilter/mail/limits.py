"""How much of a message is read. Past a limit, it is judged on what was read so far."""

MAX_BYTES = 64 << 20
MAX_PARTS = 500
MAX_DEPTH = 30

MAX_HEADERS = 200
MAX_HEADER_BYTES = 4096  # of one header, before decoding
MAX_HEADER_CHARS = 200  # of one header, as kept in a reading

MAX_TEXT_BYTES = 4 << 20  # of the parts that show, before decoding
MAX_TAGS = 150_000  # in one HTML part
MAX_LINKS = 30
