"""git over HTTPS with a secret, against real git on the test host."""
import base64
import subprocess

import pytest

from rig import services

pytestmark = pytest.mark.tls

VALUE = "ghp_R3alValue0123456789abcdefghijklmnopq"
PUSH = ("cd $(mktemp -d) && git clone -q {url}/app.git . && head -c 2000000 /dev/urandom > blob && "
        f"git add blob && {' '.join(services.GIT)} commit -qm Pushed && git push -q")


@pytest.fixture
def forge(postern, host, scratch):
    """Serves app.git to any user whose password is VALUE. Is the list of their names."""
    services.make_repository(scratch / "app.git")
    postern.env["TOKEN"] = VALUE
    users = []

    def backend(exchange):
        given = base64.b64decode(exchange.headers.get("Authorization", "Basic ")[6:]).decode()
        user, _, password = given.partition(":")
        if password != VALUE:
            return exchange.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        users.append(user)
        path, _, query = exchange.path.partition("?")
        head, _, body = subprocess.check_output(["git", "http-backend"], input=exchange.body, env={
            "GIT_PROJECT_ROOT": scratch, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "git",
            "PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": exchange.command,
            "CONTENT_TYPE": exchange.headers.get("Content-Type", ""), "PATH": "/usr/bin",
        }).partition(b"\r\n\r\n")
        exchange.reply(body, headers=dict(line.split(": ") for line in head.decode().splitlines()))

    host.route("/app.git", backend)
    return users


@pytest.mark.parametrize("url, user", [("https://git.test", "x-access-token"),
                                       ("https://ada@git.test", "ada"),
                                       ("https://git:$TOKEN@git.test", "git")])
def test_a_push_needs_no_set_up(postern, isolation, forge, scratch, url, user):
    postern.sh(PUSH.format(url=url), "--allow", "git.test", "--secret", "TOKEN=git.test").ok()
    last = postern.outside("git", "-C", scratch / "app.git", "log", "-1", "--format=%s")
    assert last.ok() == "Pushed\n" and set(forge) == {user}


def test_a_push_works_when_an_agent_has_removed_the_tokens_variable(postern, forge):
    postern.sh("unset TOKEN; " + PUSH.format(url="https://git.test"),
               "--allow", "git.test", "--secret", "TOKEN=git.test").ok()
    assert forge


@pytest.mark.parametrize("url, secret", [
    ("https://A.test", "ONE"), ("https://x.y.b.test", "ONE"), ("https://b.test", None),
    ("https://a.test:8443", "TWO"), ("https://c.test:444", "TWO"), ("https://203.0.113.10", "TWO"),
    ("http://a.test", None), ("https://a.test.other.test", None), ("https://key.test", None),
])
def test_git_offers_each_stand_in_to_its_own_hosts(postern, url, secret):
    postern.env |= dict.fromkeys(["ONE", "TWO", "KEY"], VALUE)
    postern.config("[network]\nallow = .test:* 203.0.113.10\n"
                   "[secret ONE]\nhosts = a.test *.b.test\n"
                   "[secret TWO]\nhosts = a.test:8443 .c.test:* 203.0.113.10\n"
                   "[secret KEY]\nhosts = key.test\nheader = X-Api-Key\n")
    result = postern.sh(f'echo "${secret}"; echo url={url} | git credential fill').stdout
    offered = [line[9:] for line in result.splitlines() if line.startswith("password=")]
    assert offered == ([result.splitlines()[0]] if secret else [])


def test_the_callers_own_git_parameters_stay(postern):
    shown = postern.sh("git config a.b", "--allow", "a.test", "--secret", "TOKEN=a.test", "--set",
                       "environment.pass=GIT_*",
                       env={"TOKEN": VALUE, "GIT_CONFIG_PARAMETERS": "'a.b=c'"})
    assert shown.ok() == "c\n"
