"""A socket of the test's own, to give as the application's Redis address."""

import socket


class Listener:
    def __enter__(self):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._socket.setblocking(False)
        self.port = self._socket.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *_):
        self._socket.close()

    def connections(self):
        """How many have arrived since the last call."""
        try:
            self._socket.accept()[0].close()
        except BlockingIOError:
            return 0
        return 1 + self.connections()
