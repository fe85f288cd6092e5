"""What postern is for, with real clients. Installed builds are put through this file too."""
import pytest

from rig import services

PIP = ["/usr/bin/python3", "-m", "pip", "download", "--disable-pip-version-check", "--retries=1"]


@pytest.fixture(params=["curl", "wget", "git", "pip"])
def client(request, host, registry):
    """A command that fetches from registry.test, and a file that it then leaves."""
    url = f"https://{registry.HOST}"
    if request.param == "git":
        services.make_repository(host.www / "private.git")
    return {
        "curl": (["curl", "-fsSo", "page", f"{url}/private?token=x"], "page"),
        "wget": (["wget", "-O", "page", f"{url}/private?token=x"], "page"),
        "git": (["git", "clone", f"{url}/private.git", "clone"], "clone/README"),
        "pip": ([*PIP, "-i", registry.pip, "greeting"], "greeting-1.0.0-py3-none-any.whl"),
    }[request.param]


def test_an_allowed_host_is_reached(postern, isolation, client, workspace, log):
    argv, product = client
    postern.run("--allow", "registry.test", *argv).ok()
    assert (workspace / product).stat().st_size > 0
    assert log.records(event="allowed", host="registry.test", port=443)
    assert not log.records(event="refused")


def test_another_host_is_refused_with_the_fix(postern, isolation, client, host, log):
    argv, _ = client
    result = postern.run("--allow", "allowed.test", *argv)
    assert result.returncode not in (0, 124, 125, 126, 127)
    assert "postern allow registry.test" in result.stderr
    assert log.records(event="refused", host="registry.test", hint="allow = registry.test")
    assert "private" not in log.text() and "token" not in log.text()
    host.assert_saw_nothing()


def test_from_a_refusal_to_the_rule(postern, host):
    fetch = ["--", "curl", "-fsS", "https://other.test/private/path"]
    refused = postern.run(*fetch)
    assert refused.returncode != 0 and refused.stdout == ""
    host.assert_saw_nothing()

    report = postern("log").ok()
    assert "other.test" in report and "allow" in report
    assert "/private" not in report + refused.stderr
    assert postern("check", "other.test").returncode == 1

    postern("allow", "other.test").ok()
    postern("check", "other.test").ok()
    assert postern.run(*fetch).ok() == "hello from other.test\n"


@pytest.mark.parametrize("root", [False, True], ids=["user", "root"])
@pytest.mark.parametrize("url", ["http://a.test", "https://a.test", "https://v6.test"])
def test_for_any_caller_scheme_and_family(postern, isolation, root, url):
    name = url.partition("//")[2]
    assert postern.run("--allow", name, "curl", "-s", url, root=root).ok() == f"hello from {name}\n"


def test_the_proxy_alone(postern, client, host, workspace, log):
    argv, product = client
    postern.config("[network]\nallow = registry.test\n")
    postern.start("proxy").wait_port(3128)
    with_env = ["sh", "-c", 'eval "$(postern env)" && exec "$@"', "sh"]

    assert postern.outside(*with_env, "curl", "-fsS", "https://other.test/").returncode != 0
    assert log.records(event="refused", host="other.test")
    host.assert_saw_nothing()

    postern.outside(*with_env, *argv).ok()
    assert (workspace / product).stat().st_size > 0
    log.wait(event="allowed", host="registry.test")


def test_wget_shows_the_fix_from_the_status_line(postern):
    result = postern.outside("wget", "https://other.test/", env=postern.proxy().env)
    assert "postern refused other.test:443" in result.stderr
    assert "postern allow other.test" in result.stderr
