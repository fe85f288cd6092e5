"""Puts the real programs on PATH, and gives each test an agent with a stand-in for its model."""
import os

import pytest

from programs import AGENTS, PROGRAMS
from rig import SOURCE, linux


@pytest.fixture(scope="session", autouse=True)
def programs(network):
    """The checkout may lie where the test user cannot go."""
    installed = SOURCE / "build/agents"
    if not (installed / "node_modules").is_dir():
        pytest.exit("the agents are not installed: use tests/e2e/agents/run", 4)
    PROGRAMS.mkdir()
    linux.mount(installed, PROGRAMS, flags=linux.MS_BIND | linux.MS_REC)


@pytest.fixture(autouse=True)
def user_environment(postern, host):
    postern.env |= {"PATH": f"{PROGRAMS}/node_modules/.bin:{PROGRAMS}/node/bin:"
                            + os.environ["PATH"],
                    "NODE_EXTRA_CA_CERTS": host.ca_file, "SSL_CERT_FILE": host.ca_file}
    postern.outside("git", "init", "-q").ok()


@pytest.fixture(params=AGENTS)
def agent(request, postern, host):
    return AGENTS[request.param](postern, host)


@pytest.fixture
def claude(postern, host):
    return AGENTS["claude"](postern, host)


@pytest.fixture
def codex(postern, host):
    return AGENTS["codex"](postern, host)


@pytest.fixture
def gemini(postern, host):
    return AGENTS["gemini"](postern, host)
