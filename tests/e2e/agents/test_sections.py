"""With a [command] section, each real agent starts with no option."""
from models import DONE
from programs import KEY


def test_plain_run_works_once_the_preset_is_in_the_agents_section(postern, agent):
    postern("allow", "--command", agent.name, f"@{agent.name}").ok()
    agent.model.ask_for()
    result = postern.run(*agent.flags, *agent.command(), env={agent.key: KEY, **agent.variables},
                         timeout=100)
    assert DONE in result.ok() and "grants nothing" not in result.stderr
    assert postern("check", agent.api_host).returncode == 1
