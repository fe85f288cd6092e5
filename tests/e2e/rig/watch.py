"""Records what arrives at the test host, from its network interface.

Packets are queued as they are delivered, so a test need not wait before asserting that none came.
"""
import ctypes
import socket
import struct
from dataclasses import dataclass, field

ETH_P_ALL, ETH_P_IP, ETH_P_IPV6 = 3, 0x0800, 0x86DD
SO_ATTACH_FILTER = 26
TCP, UDP, ICMP, ICMP6 = 6, 17, 1, 58
# Errors and neighbour discovery are the kernel's own talk.
KERNEL_TALK = {(ICMP, 3), (ICMP6, 1), *((ICMP6, kind) for kind in range(130, 144))}

LOAD_BYTE, AND, JUMP, IF_EQUAL, RETURN = 0x30, 0x54, 0x05, 0x15, 0x06
# Of TCP only the opening SYN passes, so that bulk data costs nothing. Jumps skip that many lines.
FILTER = [
    (LOAD_BYTE, 0, 0, 0), (AND, 0, 0, 0xF0), (IF_EQUAL, 4, 0, 0x60),
    (LOAD_BYTE, 0, 0, 9), (IF_EQUAL, 0, 7, TCP), (LOAD_BYTE, 0, 0, 33), (JUMP, 0, 0, 3),
    (LOAD_BYTE, 0, 0, 6), (IF_EQUAL, 0, 3, TCP), (LOAD_BYTE, 0, 0, 53),
    (AND, 0, 0, 0x12), (IF_EQUAL, 0, 1, 0x02),
    (RETURN, 0, 0, 512), (RETURN, 0, 0, 0),
]


@dataclass
class Seen:
    connections: list = field(default_factory=list)  # (address, port) of each TCP attempt
    queries: list = field(default_factory=list)  # names asked of the resolver over UDP
    packets: list = field(default_factory=list)  # (protocol, address) of anything else


def _question(message):
    labels, at = [], 12
    while at < len(message) and message[at]:
        labels.append(message[at + 1:at + 1 + message[at]].decode("latin-1"))
        at += 1 + message[at]
    return ".".join(labels)


class Watch:
    def __init__(self, interface):
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *op) for op in FILTER))
        self.socket.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                               struct.pack("HP", len(FILTER), ctypes.addressof(code)))
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
        self.socket.bind((interface, ETH_P_ALL))
        self.socket.setblocking(False)
        self.seen = Seen()

    def read(self):
        while True:
            try:
                packet, (_, kind, direction, *_) = self.socket.recvfrom(512)
            except BlockingIOError:
                return self.seen
            if direction != socket.PACKET_HOST:
                continue
            if kind == ETH_P_IP:
                self._note(packet[9], socket.inet_ntoa(packet[16:20]), packet[20:])
            elif kind == ETH_P_IPV6:
                self._note(packet[6], socket.inet_ntop(socket.AF_INET6, packet[24:40]), packet[40:])

    def _note(self, protocol, address, payload):
        port = int.from_bytes(payload[2:4], "big")
        if protocol == TCP:
            self.seen.connections.append((address, port))
        elif protocol == UDP and port == 53:
            self.seen.queries.append(_question(payload[8:]))
        elif (protocol, *payload[:1]) not in KERNEL_TALK:
            self.seen.packets.append((protocol, address))

    def forget(self):
        self.read()
        self.seen = Seen()
