"""A proxy in front of Dovecot that behaves as providers do, and counts what passes."""

import re
import socket
import ssl
import zlib
from contextlib import suppress
from threading import Lock, Thread

from tests.servers.dovecot import IMAP_PORT

_LITERAL = re.compile(rb"\{(\d+)\}\r\n$")
_MESSAGE_ID = rb"BODY\[HEADER.FIELDS \(MESSAGE-ID\)\] \{\d+\}\r\n(.*?\r\n)\)\r\n"


class Proxy:
    """Speaks TLS to clients, or nothing but plain text if `tls` is false.

    `answer(tag, command, session)` may return bytes, which the client gets in place of the
    server's answer; `session` is a set that lasts as long as the connection. `before(command)`
    returns bytes that the client gets first. `upward` rewrites commands, and `downward` responses.
    """

    def __init__(self, server, tls=True):
        self.answer = lambda tag, command, session: None
        self.before = lambda command: b""
        self.upward = self.downward = lambda data: data
        self.commands, self.downloaded = [], 0
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if tls else None
        if tls:
            self._context.load_cert_chain(
                server.certificate, server.certificate.with_name("key.pem")
            )
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def location(self, user, scheme="imaps"):
        return f"{scheme}://{user}@127.0.0.1:{self.port}"

    def act_as_gmail(self):
        """Number each message, whatever its labels, and give no headers with that number."""

        def downward(data):
            if data.startswith((b"* CAPABILITY", b"* OK [CAP")) or b" OK [CAPABILITY" in data[:40]:
                return data.replace(b"IMAP4rev1", b"IMAP4rev1 X-GM-EXT-1", 1)
            if b"(MESSAGE-ID)" not in data[:200]:
                return data
            return re.sub(_MESSAGE_ID, numbered, data, flags=re.DOTALL)

        def numbered(found):
            return b"X-GM-MSGID %d)\r\n" % (zlib.crc32(found[1]) << 31 | zlib.adler32(found[1]))

        self.downward = downward
        self.upward = lambda data: data.replace(
            b"X-GM-MSGID", b"BODY.PEEK[HEADER.FIELDS (MESSAGE-ID)]"
        )

    def _accept(self):
        with suppress(OSError):
            while True:
                Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), socket.create_connection(("127.0.0.1", IMAP_PORT)) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._context:
                client = self._context.wrap_socket(client, server_side=True)
            lock, session = Lock(), set()

            def send(data):
                with lock:
                    self.downloaded += len(data)
                    client.sendall(data)

            responses = Thread(target=self._respond, args=(server, client, send), daemon=True)
            responses.start()
            with suppress(OSError), client.makefile("rb") as lines:
                for line in lines:
                    tag, _, command = line.partition(b" ")
                    self.commands.append(command.strip() or tag.strip())
                    send(self.before(command))
                    answer = self.answer(tag, command, session)
                    if answer is None:
                        server.sendall(self.upward(line))
                        continue
                    send(answer)
                    if answer.startswith(b"* BYE"):
                        break
            server.shutdown(socket.SHUT_RDWR)
            responses.join()
        client.close()

    def _respond(self, server, client, send):
        with suppress(OSError), server.makefile("rb") as lines:
            while line := lines.readline():
                response = [line]
                while literal := _LITERAL.search(response[-1]):
                    response += [lines.read(int(literal[1])), lines.readline()]
                send(self.downward(b"".join(response)))
        with suppress(OSError):
            socket.socket.shutdown(client, socket.SHUT_RDWR)
