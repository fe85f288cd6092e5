"""Speaks to postern's own sockets. A build with --enable-portable frames messages in a stream."""
from .machine import PORTABLE

# As text, since programs inside a sandbox need it too.
MESSAGES = f"FRAMED = {bool(PORTABLE)}" + """
import socket as _socket, struct as _struct

def message_socket():
    return _socket.socket(_socket.AF_UNIX,
                          _socket.SOCK_STREAM if FRAMED else _socket.SOCK_SEQPACKET)

def send_message(link, data, fds=()):
    _socket.send_fds(link, [(_struct.pack("II", len(data), 0) if FRAMED else b"") + data], fds)

def receive_message(link):
    data, fds, *_ = _socket.recv_fds(link, 65536, 1)
    return data[8 if FRAMED else 0:], fds
"""

_names = {}
exec(MESSAGES, _names)
message_socket, send_message, receive_message = (
    _names[name] for name in ("message_socket", "send_message", "receive_message"))
