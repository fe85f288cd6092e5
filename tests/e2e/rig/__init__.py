"""The test network, and the handles with which tests drive postern in it."""
from .certificates import Authority
from .machine import GID, HOME, POSTERN, SCRATCH, SOURCE, UID, USER, WORKSPACE, privileges
from .processes import free_port, listening, proxy_of, running, wait_for, write

__all__ = [
    "Authority", "GID", "HOME", "POSTERN", "SCRATCH", "SOURCE", "UID", "USER", "WORKSPACE",
    "free_port", "listening", "privileges", "proxy_of", "running", "wait_for", "write",
]
