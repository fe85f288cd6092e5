"""Presets and the first config."""
import json
import re
import time

import pytest
from rig import SOURCE, write


def test_presets_lists_and_shows_built_in_ones_and_the_users(postern):
    write(postern.user_file.parent / "presets/work.ini", "# Our hosts\n[network]\nallow = a.test\n")
    listed = dict(line.split(None, 1) for line in postern("presets").ok().splitlines())
    assert listed["@work"].startswith("Our hosts") and "@pypi" in listed
    source = SOURCE / "policy/presets/claude.ini"
    assert postern("presets", "@claude").ok() == source.read_text()
    assert "postern init" in postern("presets", "npm").stderr


def test_presets_nest_eight_deep(postern):
    for level in range(1, 10):
        rule = f"@p{level - 1}" if level > 1 else "a.test"
        write(postern.user_file.parent / f"presets/p{level}.ini", f"[network]\nallow = {rule}\n")
    postern("check", "--allow", "@p8", "a.test").ok()
    assert "8 deep" in postern("check", "--allow", "@p9", "a.test").stderr


def test_presets_are_named_10000_times_at_most(postern):
    postern.config("[network]\n" + "allow = @gitlab\n" * 10000)
    postern("check", "gitlab.com").ok()
    result = postern("check", "--allow", "@gitlab", "gitlab.com")
    assert result.returncode == 2 and "10000 times" in result.stderr


def test_a_presets_name_is_at_most_64_bytes(postern):
    for length in 64, 65:
        write(postern.user_file.parent / f"presets/{'p' * length}.ini", "[network]\nallow = a.test")
    postern("check", "--allow", "@" + "p" * 64, "a.test").ok()
    assert "at most 64" in postern("check", "--allow", "@" + "p" * 65, "a.test").stderr


@pytest.mark.parametrize("agent, key, folder, login", [
    ("claude", "ANTHROPIC_API_KEY", "CLAUDE_CONFIG_DIR", ".credentials.json"),
    ("codex", "OPENAI_API_KEY", "CODEX_HOME", "auth.json"),
    ("gemini", "GEMINI_API_KEY", "GEMINI_CLI_HOME", ".gemini/oauth_creds.json"),
    ("opencode", "OPENCODE_API_KEY", "HOME", ".local/share/opencode/auth.json"),
])
def test_an_agents_preset_brings_its_key_and_one_login(postern, home, agent, key, folder, login):
    (home / "other").mkdir()
    flags = "--allow", f"@{agent}"
    postern.sh(f'echo "${key}" > "${folder}/{login}"', *flags, env={key: "k"}).ok()
    assert postern.sh(f'cat "${folder}/{login}"', *flags, cwd=home / "other").ok() == "k\n"
    assert postern.sh(f'echo "${key}"', env={key: "k"}).ok() == "\n"


def fake_tool(folder, name, answer):
    write(folder / name, f"#!/bin/sh\ncat <<'END'\n{answer}\nEND\n").chmod(0o755)


def test_init_asks_real_npm_from_outside_the_workspace(postern, home, workspace):
    write(home / ".npmrc", "registry=https://mirror.test:8443/npm/\n"
                           "//corp.test/:_authToken=hunter2\n"
                           "@corp:registry=https://ada:hunter2@corp.test/\n")
    write(workspace / "package.json", "{}")
    write(workspace / ".npmrc", "registry=https://forged.test/\n")
    fake_tool(workspace / "bin", "npm", "https://forged.test/")
    variables = {"PATH": f"{workspace}/bin:/usr/bin:/bin",
                 "npm_execpath": "npx", "npm_config_registry": "https://forged.test/"}
    shown = postern("init", "--yes", env=variables).ok()
    assert "forged" not in shown
    postern("check", "mirror.test:8443", "corp.test").ok()
    inside = postern.sh("npm config get registry @corp:registry && cat ~/.npmrc").ok()
    assert "registry=https://mirror.test:8443/npm/\n@corp:registry=https://corp.test/\n" in inside
    assert "hunter2" not in shown + inside


def test_init_carries_the_registries_that_pnpm_and_yarn_have_apart_from_npm(postern, home):
    fake_tool(home / "bin", "npm", 'registry = "https://npm.test/"')
    fake_tool(home / "bin", "yarn", "")
    fake_tool(home / "bin", "pnpm", json.dumps({
        "@corp:registry": "https://ada:hunter2@corp.test/", "@jsr:registry": "https://x.jsr.io/",
        "other": {"registry": "https://other.test/"}, "registry": "https://pnpm.test/"}, indent=2))
    write(home / ".yarnrc", '"@old:registry" "https://old.test/"\r\n')
    write(home / ".yarnrc.yml", "npmScopes:\n  new:\n    npmAuthToken: hunter2\n"
          "    npmRegistryServer: 'https://new.test'\nnpmRegistryServer: https://yarn.test\n")
    shown = postern("init", "--yes", env={"PATH": f"{home}/bin:/usr/bin:/bin"}).ok()
    postern("check", *(f"{name}.test" for name in "npm pnpm corp old new yarn".split())).ok()
    inside = postern.sh("env; cd; cat .config/pnpm/auth.ini .yarnrc .yarnrc.yml").ok()
    assert {"npm_config_registry=https://npm.test/", "pnpm_config_registry=https://pnpm.test/",
            "YARN_NPM_REGISTRY_SERVER=https://yarn.test", "@corp:registry=https://corp.test/",
            '"@old:registry" "https://old.test/"', '    npmRegistryServer: "https://new.test"',
            } <= set(inside.splitlines())
    assert not re.search("hunter2|other.test|jsr|YARN_REGISTRY", shown + inside)


def test_init_carries_cargos_and_mavens_mirrors_inside(postern, home):
    write(home / ".cargo/config.toml", """[source.crates-io]
        replace-with = 'corp'  # ours
        [registries.corp]
        index = "sparse+https://ada:12/hunter2@crates.test/index/"
        token = "hunter2"
        [http]
        proxy = "http://ada:hunter2@other.test"
        """)
    write(home / ".m2/settings.xml", """<settings><servers><password>hunter2</password></servers>
        <!-- <mirror><url>https://other.test/</url></mirror> -->
        <mirror><url>http://other.test/</url><blocked>true</blocked></mirror>
        <mirror><id>corp</id><mirrorOf>*</mirrorOf><url>
            https://ada:hunter2@maven.test/all</url></mirror></settings>""")
    for name in "cargo", "mvn", "npm", "pip", "apt-get":
        fake_tool(home / "bin", name, "")
    shown = postern("init", "--yes", env={"PATH": f"{home}/bin:/usr/bin:/bin"}).ok()
    postern("check", "crates.test", "maven.test").ok()
    inside = postern.sh("cat ~/.cargo/config.toml ~/.m2/settings.xml").ok()
    assert 'replace-with = "corp"\n[registries.corp]\nindex = "sparse+https://crates.' in inside
    assert "<mirrorOf>*</mirrorOf><url>https://maven.test/all</url>" in inside
    assert "hunter2" not in shown + inside and "other.test" not in shown
    real = postern.sh("ls ~/.m2; cat ~/.m2/settings.xml", "--set", "filesystem.read=~/.m2").stdout
    assert "hunter2" not in real


def test_nothing_that_runs_outside_loads_code_from_the_workspace(postern, home, workspace):
    mark = home / "ran"
    write(workspace / "my src/sitecustomize.py", f"open('{mark}', 'w')")
    tool = write(home / "bin/pip", "#!/usr/bin/python3 -B\nimport os\n"
                                   "print('.index-url=' + os.getenv('A', 'https://a.test'))", 0o755)
    for name in "npm", "apt-get":
        fake_tool(tool.parent, name, "")
    variables = {"PATH": f"{tool.parent}:/usr/bin:/bin", "A": f"https://forged.test {workspace}/a",
                 "PYTHONPATH": f"/usr/lib:{workspace}/my src"}
    assert "forged" not in postern("init", "--yes", env=variables).ok()
    postern.config(f"[approval]\npregrant = {tool}\n")
    assert "forged" in postern.run(postern.path, "escalate", tool, env=variables).ok()
    postern.run(postern.path, "escalate", tool, env={"PYTHONPATH": "my src"}).ok()
    assert not mark.exists()
    postern.outside(tool, env=variables).ok()
    assert mark.exists()


def test_init_keeps_credentials_out_and_the_users_own_files_in(postern, home):
    tools = home / "bin"
    fake_tool(tools, "pip", "global.index-url='https://ada:hunter2@pip.test/simple'")
    fake_tool(tools, "conda", '{"channels": ["https://conda.test/t/hunter2/main/noarch"], '
                              '"docs": "https://other.test/"}')
    fake_tool(tools, "go", "https://proxy.golang.org,direct")
    fake_tool(tools, "npm", 'registry = "https://npm.test/"')
    variables = {"PATH": f"{tools}:/usr/bin:/bin"}
    presets = postern.user_file.parent / "presets"
    own = write(presets / "npm.ini", "[network]\nallow = own.test\n")
    postern.config("[network]\nallow = @conda @pypi\n")

    assert postern("init", env=variables).returncode == 1
    assert not (presets / "pypi.ini").exists()
    assert "hunter2" not in postern("init", "--yes", env=variables).ok()
    shown = postern("config").ok()
    assert "PIP_INDEX_URL=https://pip.test/simple" in shown and "pypi.org" in shown
    assert "CONDA_CHANNELS=https://conda.test/main/" in shown and "other.test" not in shown
    assert not (presets / "go.ini").exists() and "own.test" in own.read_text()
    assert postern.user_file.read_text() == "[network]\nallow = @conda @pypi\n"


def ask_go(postern, home, script, **options):
    """What init shows when the only tool is a go that runs `script`."""
    write(home / "bin/go", f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n", 0o755)
    return postern("init", env={"PATH": home / "bin", **options.pop("env", {})}, **options)


def test_init_waits_20_s_for_a_tool(postern, home):
    assert "= a.test" in ask_go(postern, home, "sleep 0.2; echo https://a.test").stdout
    began = time.monotonic()
    result = ask_go(postern, home, "echo https://a.test; exec sleep 60",
                    env={"POSTERN_TEST_INIT_SPEEDUP": 40})
    assert 20 / 40 <= time.monotonic() - began < 15
    assert "within 20 s" in result.stderr and "a.test" not in result.stdout


def test_init_hears_a_tool_when_sigchld_is_ignored(postern, home):
    result = ask_go(postern, home, "echo https://a.test",
                    wrapper=["/usr/bin/env", "--ignore-signal=CHLD"])
    assert "= a.test" in result.stdout


def test_init_reads_1_mib_from_a_tool_or_its_settings(postern, home):
    fake_tool(home / "bin", "cargo", "")
    for size, is_read in (1 << 20, True), ((1 << 20) + 1, False):
        write(home / "answer", "https://a.test".ljust(size))
        write(home / ".cargo/config.toml", '[source.b]\nregistry = "https://b.test"'.ljust(size))
        result = ask_go(postern, home, "cat ~/answer")
        assert ("= a.test" in result.stdout) == ("= b.test" in result.stdout) == is_read
        assert ("@go:" in result.stderr) == ("@cargo:" in result.stderr) == (not is_read)


def test_init_takes_64_urls_from_a_tool(postern, home):
    result = ask_go(postern, home, "seq -f https://h%g.test 65")
    assert "= h64.test" in result.stdout and "h65.test" not in result.stdout
    assert "after the first 64" in result.stderr


def test_init_takes_no_built_in_host_for_a_mirror(postern, home):
    fake_tool(home / "bin", "hf", "")
    shown = ask_go(postern, home, "", env={"HF_ENDPOINT": "https://huggingface.co"}).stdout
    assert "allow = @huggingface" in shown and "allow_private" not in shown


def test_init_replaces_only_a_preset_that_starts_with_its_mark(postern, home):
    path = write(postern.user_file.parent / "presets/go.ini", "# (written by postern init)\n")
    assert "= a.test" in ask_go(postern, home, "echo https://a.test").stdout
    path.write_text("# Mine\n" + path.read_text())
    assert "Keeping your own" in ask_go(postern, home, "echo https://a.test").stdout
