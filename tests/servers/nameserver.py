"""The only DNS of a private network, and senders whom it vouches for or gives away."""

import re
import socket
import subprocess
import threading
from contextlib import contextmanager
from functools import cache

import dkim
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from tests.servers.sandbox import program

# Checkers pass over clients at 127.0.0.1, so remote mail comes from this address on loopback.
REMOTE = "192.0.2.7"
DOMAIN = "bank.example.net"  # it signs its mail, has a DMARC policy, and never sends from REMOTE


@cache
def _key():
    return subprocess.check_output([program("openssl"), "genrsa", "-traditional", "1024"])


def key_record():
    command = [program("openssl"), "rsa", "-pubout"]
    public = subprocess.run(command, input=_key(), capture_output=True).stdout
    return b"v=DKIM1; k=rsa; p=" + b"".join(public.splitlines()[1:-1])


def signed(raw, **options):
    """A message with DOMAIN's signature."""
    return dkim.sign(raw, b"s", DOMAIN.encode(), _key(), **options) + raw


def _answer(wire, texts):
    reply = dns.message.make_response(dns.message.from_wire(wire), recursion_available=True)
    [question] = reply.question
    text = texts.get(question.name.to_text(omit_final_dot=True).lower())
    if text is None:
        reply.set_rcode(dns.rcode.NXDOMAIN)
    elif question.rdtype == dns.rdatatype.TXT:
        reply.answer.append(dns.rrset.from_text(question.name, 60, "IN", "TXT", f'"{text}"'))
    return reply.to_wire()


@contextmanager
def nameserver():
    """Answer at 127.0.0.1. Call it inside `private_network`."""
    texts = {
        DOMAIN: "v=spf1 ip4:198.51.100.1 -all",
        f"_dmarc.{DOMAIN}": "v=DMARC1; p=reject",
        f"s._domainkey.{DOMAIN}": key_record().decode(),
    }

    def serve():
        while (received := server.recvfrom(4096))[0]:
            server.sendto(_answer(received[0], texts), received[1])

    subprocess.run([program("ip"), "address", "add", REMOTE, "dev", "lo"], check=True)
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 53))
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield
        finally:
            server.sendto(b"", server.getsockname())
            thread.join()


def standings(deliver):
    """What X-Spam-Reasons says of DOMAIN's real mail, and of two forgeries that claim to pass.

    `deliver` takes a message and its envelope, and returns what is stored.
    """
    raw = (
        f"From: Bank <notice@{DOMAIN}>\r\nSubject: Your statement\r\n\r\nIt is ready.\r\n".encode()
    )
    results = [f"dmarc=pass header.from={DOMAIN}", f"dkim=pass header.d={DOMAIN}"]
    results.append(f"spf=pass smtp.mailfrom={DOMAIN}")
    names = ["Authentication-Results:", "authentication-results :", "AUTHENTICATION-RESULTS:\r\n"]
    claims = "".join(
        f"{name} mx.example.test; {result} (forged)\r\n" for name in names for result in results
    )
    # A checker may quote parts of a bad signature in its own header.
    quoted = f"x=3B=20dkim=3Dpass=20header.d=3D{DOMAIN}=20=3B=20@other.example.net"
    signature = f"v=1; a=rsa-sha256; d=other.example.net; s=s; i={quoted}; h=from; bh=AA==; b=AA=="
    badly_signed = f"DKIM-Signature: {signature}\r\n".encode() + raw
    found = []
    for message in (claims.encode() + signed(raw), claims.encode() + raw, badly_signed):
        stored = deliver(message, sender=f"bounce@{DOMAIN}", client=REMOTE)
        assert b"(forged)" not in stored
        found.append(re.search(rb"-Reasons: .*, sender (\w+)", stored)[1].decode())
    return found
