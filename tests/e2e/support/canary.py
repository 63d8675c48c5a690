"""A server on the visitor host that notes whoever reaches it."""

import select
import socket
import threading
from contextlib import suppress

from .lab import VISITOR


class Canary:
    """Listens for TCP and UDP on one port, and answers TCP as a web server would. `hits` has (protocol, address)."""

    def __init__(self, host=VISITOR):
        self.host = host
        self.hits = []
        self._tcp = socket.create_server((self.host, 0))
        self.port = self._tcp.getsockname()[1]
        self.address = f"{self.host}:{self.port}"
        self.url = f"http://{self.address}/"
        self._udp = socket.socket(type=socket.SOCK_DGRAM)
        self._udp.bind((self.host, self.port))
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        while not self._closing.is_set():
            ready, _, _ = select.select([self._tcp, self._udp], [], [], 0.1)
            if self._udp in ready:
                self.hits.append(("udp", self._udp.recvfrom(2048)[1][0]))
            if self._tcp in ready:
                connection, (address, _) = self._tcp.accept()
                self.hits.append(("tcp", address))
                with connection, suppress(OSError):
                    connection.settimeout(0.5)
                    connection.recv(4096)
                    connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 7\r\n\r\ncanary\n")

    def close(self):
        self._closing.set()
        self._thread.join()
        self._tcp.close()
        self._udp.close()
