"""The client's side of each protocol, written from their specifications."""

import io
import json
import re
import struct
from http.client import HTTPResponse
from types import SimpleNamespace

POSTFIX_OFFER = (6, 0x1FF, 0x1FFFFF)
LEADING_SPACE = 0x100000
FINAL_ANSWERS = b"Oacdrty"

# For each command: the flag that says "do not send it", and the one that says "no answer".
FLAGS = {
    b"C": (0x01, 0x1000),
    b"H": (0x02, 0x2000),
    b"M": (0x04, 0x4000),
    b"R": (0x08, 0x8000),
    b"T": (0x200, 0x10000),
    b"L": (0x20, 0x80),
    b"N": (0x40, 0x40000),
    b"B": (0x10, 0x80000),
}


def frame(command, data=b""):
    return struct.pack("!I", len(data) + 1) + command + data


def frames(wire):
    """The whole frames in `wire`, as (command, data)."""
    found, at = [], 0
    while at + 4 < len(wire) and (end := at + 4 + int.from_bytes(wire[at : at + 4])) <= len(wire):
        found.append((wire[at + 4 : at + 5], wire[at + 5 : end]))
        at = end
    return found


def is_answered(wire):
    """Whether a milter has said all that it will before the next command."""
    return any(command in FINAL_ANSWERS for command, _ in frames(wire)[-1:])


def negotiation(offer=POSTFIX_OFFER):
    return frame(b"O", struct.pack("!III", *offer))


def agreed_flags(wire):
    return int.from_bytes(frames(wire)[0][1][8:12])


def milter_rounds(
    raw, flags, queue_id=b"4ABC123", *, connect=True, login="", to=("reader@example.test",)
):
    """A message as Postfix sends it: a list of writes, each of which gets one final answer."""
    head, _, body = raw.replace(b"\r\n", b"\n").partition(b"\n\n")
    body = body.replace(b"\n", b"\r\n")
    commands = [
        (b"D", b"Cj\0mx.example.test\0"),
        (b"C", b"out.example.net\x004\xc0\x00192.0.2.7\0"),
        (b"H", b"helo.example.net\0"),
    ] * connect + [
        (b"D", b"M{auth_authen}\0%b\0" % login.encode() if login else b"M"),
        (b"M", b"<sender@example.net>\0"),
        *((b"R", f"<{recipient}>\0".encode()) for recipient in to),
        (b"D", b"Ti\0%b\0" % queue_id),
        (b"T", b""),
    ]
    for name, value in re.findall(rb"(?m)^([!-9;-~]+):(.*(?:\n[ \t].*)*)", head):
        value = value if flags & LEADING_SPACE else value.removeprefix(b" ")
        commands.append((b"L", b"%b\0%b\0" % (name, value.replace(b"\0", b""))))
    commands.append((b"N", b""))
    commands += [(b"B", body[at : at + 65535]) for at in range(0, len(body), 65535)]

    rounds, pending = [], []
    for command, data in commands:
        unwanted, unanswered = FLAGS.get(command, (0, 0))
        if not flags & unwanted:
            pending.append(frame(command, data))
            if command != b"D" and not flags & unanswered:
                rounds.append(b"".join(pending))
                pending = []
    return [*rounds, b"".join(pending) + frame(b"E")]


def exchange(client, data):
    """Send to a milter, and return its answer."""
    client.sendall(data)
    wire = b""
    while not is_answered(wire):
        if not (more := client.recv(65536)):
            raise ConnectionError("the milter hung up")
        wire += more
    return wire


def added_headers(wire):
    """The headers that a milter's answer adds."""
    pairs = [
        (data[4:] if command == b"i" else data).decode().split("\0")
        for command, data in frames(wire)
        if command in b"ih"
    ]
    return {name: value.strip() for name, value, _ in pairs}


def spamd_request(verb, raw, *headers, version="1.5"):
    lines = [f"{verb} SPAMC/{version}", *headers, f"Content-length: {len(raw)}", "", ""]
    return "\r\n".join(lines).encode() + raw


def tell_request(raw, label, *headers):
    action = ["Set: local", f"Message-class: {label}"] if label else ["Remove: local"]
    return spamd_request("TELL", raw, *action, *headers)


def http_request(path, raw, *headers, version="1.1"):
    lines = [f"POST {path} HTTP/{version}", *headers, f"Content-Length: {len(raw)}", "", ""]
    return "\r\n".join(lines).encode() + raw


def http_replies(wire):
    """Each final reply in `wire` as (status, body), by the standard library's parser."""
    stream, replies = io.BytesIO(wire), []
    stream.close = lambda: None
    while stream.tell() < len(wire):
        reply = HTTPResponse(SimpleNamespace(makefile=lambda _: stream))
        reply.begin()
        is_json = reply.getheader("Content-Type") == "application/json"
        replies.append((reply.status, json.loads(reply.read()) if is_json else reply.read()))
    return replies


def spamd_points(reply):
    return float(re.search(rb"Spam: \w+ ; (\S+) /", reply)[1])
