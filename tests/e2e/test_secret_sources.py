"""How long, and how much, the supervisor reads when it fetches a secret."""
import subprocess
import time
import uuid

import pytest

from rig import linux, proxy_of, running, wait_for, write


def configure(postern, source):
    postern.config(f"[secret TOKEN]\nhosts = a.test\nfrom = {source}\n")


def test_a_secrets_command_has_two_minutes(postern):
    sleep = f"sleep 60.{uuid.uuid4().int % 10**12}"
    configure(postern, f"command {sleep}")
    start = time.monotonic()
    result = postern.sh("echo ran", env={"POSTERN_TEST_SECRET_SPEEDUP": 200})
    assert 118 <= (time.monotonic() - start) * 200 < 2000
    assert (result.returncode, result.stdout) == (125, "")
    assert "did not end within 120 seconds" in result.stderr
    assert not running(sleep)


@pytest.mark.parametrize("source", ["file", "command cat"])
@pytest.mark.parametrize("size, status", [(16384, 0), (16385, 125)])
def test_a_secrets_source_has_at_most_16_kib(postern, home, source, size, status):
    vault = write(home / "vault", "the-value".ljust(size, "\n"))
    configure(postern, f"{source} {vault}")
    assert postern.run("true").returncode == status


@pytest.mark.parametrize("tier", ["none", "open"])
def test_no_secret_is_fetched_in_a_tier_that_cannot_use_it(postern, scratch, tier):
    """The proxy serves published ports there, and must not hold the caller's variable either."""
    postern.config(f"[secret TOKEN]\nhosts = a.test\nfrom = command touch {scratch}/fetched\n"
                   "[secret OTHER]\nhosts = a.test\n")
    process = postern.start("run", "--tier", tier, "--publish", "18473", "sh", "-c",
                            "echo up$OTHER.; read go", stdin=subprocess.PIPE,
                            env={"OTHER": "the-real-value"}).wait_output("up.")
    assert "the command gets none of them" in process.err and not (scratch / "fetched").exists()
    variables = linux.environment_of(wait_for(lambda: proxy_of(process)))
    assert b"HOME=" not in variables and b"the-real-value" not in variables
