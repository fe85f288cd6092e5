"""inside.py proxy|transparent HOST PORT LOAD...: runs the load by the route a sandbox offers."""
import base64
import os
import socket
import sys
from urllib.parse import unquote, urlsplit

route, host, port, *load = sys.argv[1:]
if route == "transparent":
    os.execvp(load[0], [*load, socket.gethostbyname(host), port])

proxy = urlsplit(os.environ["https_proxy"])
request = f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n"
if proxy.password:
    login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password}").encode()).decode()
    request += f"Proxy-Authorization: Basic {login}\r\n"
os.execvp(load[0], [*load, socket.gethostbyname(proxy.hostname), str(proxy.port), request + "\r\n"])
