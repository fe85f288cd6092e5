"""[network] mute: a refusal that is logged, and never asked about, announced or suggested."""
import pytest

from rig import write

MUTE = "[network]\nmute = .noisy.test\n"
CURL = "curl -s https://stats.noisy.test/"


@pytest.mark.parametrize("script", [CURL, f"{CURL} --noproxy '*'", "curl -s http://noisy.test:81/"])
def test_a_muted_refusal_is_logged_and_not_announced(postern, host, log, script):
    postern.config(MUTE)
    assert postern.sh(script).stderr == ""
    assert [record.get("muted") for record in log.records(event="refused")][:1] == [True]
    host.assert_saw_nothing()


def test_the_summary_counts_only_the_other_hosts(postern):
    postern.config(MUTE + "deny = stats.noisy.test\n")
    errors = postern.sh(f"{CURL}; curl -s https://other.test/").stderr
    assert "refused 1 request: other.test" in errors and "noisy" not in errors


def test_a_muted_host_is_not_asked_about(postern, host):
    postern.config(MUTE)
    result = postern.sh(CURL, "--ask")
    assert (result.returncode, result.stderr) == (56, "")
    host.assert_saw_nothing()


def test_mute_does_not_deny(postern):
    postern.config(MUTE)
    assert "hello from" in postern.sh(CURL, "--allow", "stats.noisy.test").ok()


def test_only_all_shows_it_even_when_the_rule_is_gone(postern):
    postern.sh(CURL, "--set", "network.mute=stats.noisy.test")
    assert "Nothing was refused" in postern("log").ok()
    assert postern("log", "--json").ok() == ""
    table = postern("log", "--all").ok()
    assert "stats.noisy.test" in table and "muted" in table and "allow" not in table
    assert "noisy" not in postern("log", "--all", "--suggest").ok()
    assert "no refused host is left" in postern("review").ok()


def test_an_earlier_refusal_is_no_longer_suggested(postern):
    postern.sh(CURL)
    assert "allow = stats.noisy.test" in postern("log", "--suggest").ok()
    postern.config(MUTE)
    assert "noisy" not in postern("log", "--suggest").ok()


def test_check_says_that_a_host_is_muted(postern):
    postern.config(MUTE)
    result = postern("check", "noisy.test")
    assert result.returncode == 1 and "It is muted" in result.stdout


@pytest.mark.parametrize("line", ["mute = .noisy.test", "allow = @quiet"])
def test_a_workspace_cannot_mute_even_when_trusted(postern, line):
    write(postern.user_file.parent / "presets/quiet.ini", MUTE + "allow = example.test\n")
    assert postern.sh(CURL, "--allow", "@quiet").stderr == ""
    write(".postern.ini", f"[network]\n{line}\n")
    postern("trust", "--yes").ok()
    assert "refused stats.noisy.test" in postern.sh(CURL).stderr
