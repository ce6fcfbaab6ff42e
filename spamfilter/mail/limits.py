"""How much of a message is read. Past a limit, it is judged on what was read so far."""

MAX_BYTES = 64 << 20
MAX_CONVERTED_BYTES = 32 << 20  # of the copy with LF line ends that judging makes
MAX_PARTS = 500
MAX_DEPTH = 30

MAX_HEAD_BYTES = 2 << 20  # of the message's own block of headers
MAX_HEADERS = 400
MAX_HEADER_BYTES = 4096  # of one header, as handed to any parser
MAX_HEADER_CHARS = 200  # of one header, as kept in a reading

# These are of the whole message, before decoding.
MAX_TEXT_BYTES = 2 << 20  # of the parts that show
LARGE_BYTES = 12 << 20  # a message past this gets a quarter of that
MAX_ATTACHED_BYTES = 1 << 19  # of attached pages, drawings and invitations
MAX_UNSHOWN_BYTES = 4800  # of the alternatives that a client passes over
MAX_ENCLOSED_BYTES = 4 << 20  # of messages that are signed, or forwarded in an encoding

MAX_LINKS = 30
