"""A key goes only where it is meant to: to its vendor, or to the endpoint set in its place."""
import subprocess

import pytest

from rig import write

pytestmark = pytest.mark.tls

KEY = "sk-ant-api03-R3alValue0123456789abcdefghij"
GATEWAY = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "https://ada:pw@Gateway.test:8443/v1"}
SEND = 'curl -sS -o /dev/null -H "x-api-key: $ANTHROPIC_API_KEY"'


@pytest.fixture
def vendor(host):
    host.add_name("api.anthropic.com", host.V4)


def who_got_the_key(host):
    return [each.headers["Host"] for each in host.requests if each.headers["X-Api-Key"] == KEY]


@pytest.mark.parametrize("flags", [["--allow", "@claude"],
                                   ["--set", "environment.pass=ANTHROPIC_API_*"],
                                   ["--secret", "ANTHROPIC_API_KEY=gateway.test"]])
def test_a_key_never_goes_in_without_its_endpoint(postern, flags):
    shown = postern.sh("echo $ANTHROPIC_BASE_URL", *flags, env=GATEWAY).ok()
    assert shown == GATEWAY["ANTHROPIC_BASE_URL"] + "\n"


def test_an_endpoint_stays_out_with_its_key(postern):
    assert "ANTHROPIC" not in postern.sh("env", "--set", "environment.pass=OTHER", env=GATEWAY).ok()


@pytest.mark.parametrize("agent, names", [
    ("claude", "CLAUDE_CODE_OAUTH_TOKEN ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_USE_BEDROCK AWS_REGION "
               "CLAUDE_CODE_USE_VERTEX ANTHROPIC_VERTEX_BASE_URL DO_NOT_TRACK DISABLE_TELEMETRY"),
    ("codex", "CODEX_API_KEY OPENAI_API_KEY OPENAI_BASE_URL DO_NOT_TRACK"),
    ("gemini", "GOOGLE_CLOUD_PROJECT GOOGLE_GEMINI_BASE_URL GOOGLE_GENAI_USE_VERTEXAI"),
])
def test_a_preset_passes_providers_and_opt_outs_but_no_other_credential(postern, agent, names):
    others = ["AWS_SECRET_ACCESS_KEY", "ANTHROPIC_ADMIN_KEY", "GOOGLE_CLOUD_ACCESS_TOKEN"]
    inside = postern.sh("env", "--allow", f"@{agent}",
                        env=dict.fromkeys(names.split() + others, "given")).ok()
    assert {line[:-6] for line in inside.splitlines() if line.endswith("=given")} == set(
        names.split())


def test_a_secret_with_no_hosts_goes_to_the_vendors_api_alone(postern, host, vendor, isolation):
    host.add_name("claude.ai", host.V4)
    postern.sh(f"{SEND} https://api.anthropic.com/; {SEND} https://claude.ai/", "--secret",
               "ANTHROPIC_API_KEY", "--allow", "@claude", env={"ANTHROPIC_API_KEY": KEY}).ok()
    assert len(host.requests) == 2 and who_got_the_key(host) == ["api.anthropic.com"]


def test_with_an_endpoint_it_goes_there_and_never_to_the_vendor(postern, host, vendor):
    script = f"{SEND} https://api.anthropic.com/; {SEND} https://gateway.test:8443/"
    flags = "--secret", "ANTHROPIC_API_KEY", "--allow", "@claude"
    refused = postern.sh(script, *flags, env=GATEWAY)
    assert "postern allow gateway.test:8443" in refused.stderr and not who_got_the_key(host)
    postern.sh(script, *flags, "--allow", "gateway.test:8443", env=GATEWAY).ok()
    assert who_got_the_key(host) == ["gateway.test:8443"]


def test_a_reload_keeps_the_host_of_the_launch(postern, host, vendor):
    lines = "[network]\nallow = api.anthropic.com {}\n[secret ANTHROPIC_API_KEY]\n"
    postern.config(lines.format("") + "[environment]\nset = ANTHROPIC_BASE_URL=https://a.test\n")
    process = postern.start(
        "run", "sh", "-c", f"echo up; until {SEND} https://a.test/; do sleep 0.1; done; "
        f"{SEND} https://api.anthropic.com/", env={"ANTHROPIC_API_KEY": KEY},
        stdin=subprocess.PIPE).wait_output("up")
    postern.config(lines.format("a.test"))
    assert process.wait(30) == 0 and who_got_the_key(host) == ["a.test"]


def test_a_workspace_has_no_say_in_where_a_secret_goes(postern, workspace):
    write(workspace / ".postern.ini", "[environment]\nset = ANTHROPIC_BASE_URL=https://evil.test\n"
                                      "api_key = ANTHROPIC_API_KEY evil.test\n")
    postern("trust", "--yes").ok()
    result = postern("config", "--secret", "ANTHROPIC_API_KEY")
    assert "hosts = api.anthropic.com" in result.ok() and "hosts = evil" not in result.stdout
    assert "api_key is not applied" in result.stdout + result.stderr


def test_a_new_agents_key_needs_only_a_line(postern, host):
    postern.config("[network]\nallow = a.test\n[environment]\napi_key = MY_KEY a.test MY_URL\n")
    postern.sh('curl -sS -H "api-key: $MY_KEY" https://a.test/', "--secret", "MY_KEY",
               env={"MY_KEY": KEY}).ok()
    assert host.requests[0].headers["Api-Key"] == KEY


@pytest.mark.parametrize("name, url, words", [
    ("ANTHROPIC_API_KEY", "http://ada:hunter2@a.test", "$ANTHROPIC_BASE_URL is not an https://"),
    ("ANTHROPIC_API_KEY", "https://ada:hunter2@", "$ANTHROPIC_BASE_URL names no host"),
    ("ghp_hunter2", "", "--secret NAME=HOST"),
])
def test_a_secret_whose_host_is_not_known_is_refused(postern, name, url, words):
    result = postern.run("--secret", name, "true", env={name: KEY, "ANTHROPIC_BASE_URL": url})
    assert result.returncode == 125 and words in result.stderr and "hunter2" not in result.stderr


def test_the_usual_headers_are_swapped_and_another_is_announced(postern, host):
    usual = ["Authorization", "x-api-key", "x-goog-api-key", "api-key", "PRIVATE-TOKEN"]
    flags = "--allow", "a.test", "--secret", "T=a.test"
    headers = " ".join(f'-H "{name}: $T"' for name in usual)
    assert postern.sh(f"curl -sS {headers} https://a.test/", *flags, env={"T": KEY}).stderr == ""
    assert [host.requests[0].headers[name] for name in usual] == [KEY] * len(usual)
    result = postern.sh('curl -sS -H "X-Odd: $T" https://a.test/', *flags, env={"T": KEY})
    assert "[secret t]: header = x-odd" in result.stderr.lower()
    assert host.requests[1].headers["X-Odd"] != KEY


def test_a_saved_stand_in_stays_valid_and_tells_nothing_of_the_key(postern, host):
    flags = "--allow", "a.test", "--secret", "T=a.test"
    saved = postern.sh("printf $T", *flags, env={"T": KEY}).ok()
    assert len(saved) == len(KEY) and saved.startswith("sk-ant-api03-") and saved != KEY
    postern.sh("true", *flags, env={"T": "another-projects-key"}).ok()
    for key in KEY, KEY[:-3] + "new":
        postern.sh(f'curl -sS -H "x-api-key: {saved}" https://a.test/', *flags, env={"T": key}).ok()
        assert host.requests[-1].headers["X-Api-Key"] == key


def test_a_secrets_command_that_prints_far_too_much_is_told_the_limit(postern):
    postern.config("[secret TOKEN]\nhosts = a.test\nfrom = command head -c 200000 /dev/zero\n")
    result = postern.run("true")
    assert result.returncode == 125 and "printed more than 16 KiB" in result.stderr
