"""TCP servers on threads of the test process, and the simple protocols they speak."""
import contextlib
import socket
import threading

BANNER = b"220 ready\r\n"


class Server:
    """Calls handler(connection) on a thread for each connection, and closes it afterwards."""

    def __init__(self, listener, handler, tls=None):
        self.listener, self.handler, self.tls = listener, handler, tls
        self.port = listener.getsockname()[1]
        self.connections = set()
        self.thread = threading.Thread(target=self._accept, daemon=True)
        self.thread.start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.tls:
                connection = self.tls.wrap_socket(connection, server_side=True)
            self.connections.add(connection)
            self.handler(connection)
        except OSError:
            pass  # Tests hang up on servers at any moment.
        finally:
            self.connections.discard(connection)
            connection.close()

    def close(self):
        for each in (self.listener, *self.connections):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)
        self.thread.join()
        self.listener.close()


def listen(address, port):
    """On "::", both families."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family, backlog=4096,
                                dualstack_ipv6=address == "::")


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)


def greet_then_echo(connection):
    connection.sendall(BANNER)
    echo(connection)
