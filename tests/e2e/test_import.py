"""Rules brought from other tools."""
import json

import pytest
from rig import SOURCE, write

SAMPLES = SOURCE / "tests/fuzz/seeds/import"


def rules_in(text):
    return [line for line in text.splitlines() if " = " in line and not line.startswith("#")]


def test_import_reads_settings_and_names_what_it_leaves(postern):
    result = postern("import", SAMPLES / "settings.json")
    assert rules_in(result.ok()) == [
        "allow = docs.test", "allow = a.test", "allow = *.b.test", "deny = x.b.test",
        "write = ~/notes", 'write = "~/my files"', "hide = ./.env", "hide = /srv/keys/",
        "hide = ~/private", "protect = ./Makefile"]
    for left in "Bash(make:*)", "docker", "allowedDomains[2]", "allowLocalBinding", "env:":
        assert left in result.stderr
    assert "hunter2" not in result.stderr
    postern.config(result.stdout)
    postern("check", "y.b.test").ok()
    assert postern("check", "--read", "/srv/keys/a").returncode == 1


def test_import_follows_what_squid_does_with_each_list(postern):
    result = postern("import", SAMPLES / "squid.conf")
    assert rules_in(result.ok()) == ["allow = .a.test", "allow = b.test", "deny = x.a.test"]
    assert "/etc/squid/more" in result.stderr and "http_port" in result.stderr


def test_import_keeps_a_continued_line_in_its_list(postern):
    text = "acl bad dstdomain a.test \\\n # why\n b.test\nhttp_access deny bad\n"
    result = postern("import", "-", input=text)
    assert rules_in(result.ok()) == ["deny = a.test", "deny = b.test"]
    assert "line 4" in result.stderr


def test_import_takes_no_title_or_block_list_for_allowed_hosts(postern):
    text = "\ufeffAllowed hosts\r\nA.test, a.test\r\n0.0.0.0 ads.test\r\n"
    result = postern("import", "-", input=text)
    assert rules_in(result.ok()) == ["allow = a.test"]
    assert "line 1" in result.stderr and "line 3" in result.stderr
    assert "deny = ads.test" in postern("import", "--deny", "-", input=text).ok()
    fenced = '```\n{"network": {"deniedDomains": [\n"a.test"\n]}}\n```\n'
    assert postern("import", "-", input=fenced).returncode == 2
    assert postern("import", "-", input="").returncode == 1


@pytest.mark.parametrize("text", [
    ":: ads.test\n::1 ads.test\n",
    '"deniedDomains": [\n"ads.test"\n]\n',
    '```\r{"network": {"deniedDomains": [\r"ads.test"\r]}}\r```\r',
])
def test_import_never_turns_a_denial_into_an_allow(postern, text):
    result = postern("import", "-", input=text)
    assert result.returncode != 0 and result.stdout == ""


def test_an_imported_path_cannot_add_a_line(postern):
    text = r'{"filesystem": {"denyRead": ["a\n[network]\ntier=open"]}}'
    result = postern("import", "-", input=text)
    assert result.stdout == "" and "control character" in result.stderr


def test_import_of_a_hosts_file_leaves_localhost_alone(postern):
    text = "127.0.0.1 localhost\n::1 localhost\n:: ads.test\n"
    assert rules_in(postern("import", "--deny", "-", input=text).ok()) == ["deny = ads.test"]


def test_import_follows_1024_of_squids_lists(postern):
    text = "acl n1023 dstdomain a.test\nhttp_access allow n1023\n"
    text += "".join(f"http_access deny n0 n{number}\n" for number in range(1024))
    assert rules_in(postern("import", "-", input=text).ok()) == ["deny = a.test"]
    result = postern("import", "-", input=text + "http_access deny n1024\n")
    assert result.returncode == 2 and "more than 1024 lists" in result.stderr


def test_a_file_to_import_is_at_most_64_mib(postern, scratch):
    path = write(scratch / "hosts", "a.test\n#".ljust(64 << 20, "x"))
    assert rules_in(postern("import", path).ok()) == ["allow = a.test"]
    with path.open("a") as file:
        file.write("x")
    result = postern("import", path)
    assert result.returncode == 2 and "larger than 64 MiB" in result.stderr


def convert(postern, settings):
    return postern("import", "-", input=json.dumps(settings))


def allowed(*rules, **others):
    return {"permissions": {"allow": rules, **others}}


def files(**lists):
    return {"sandbox": {"filesystem": lists}}


@pytest.mark.parametrize("settings, line, why", [
    (allowed("Edit(//**)"), "write = /", "all of your files"),
    (allowed("Read(~/**)"), "read = ~", "all of your files"),
    (allowed("Edit(//home/ada/)"), "write = /home/ada/", "all of your files"),
    (allowed("Edit(../**)"), "write = ..", "all of your files"),
    (allowed("Edit(~/a/../.ssh)"), "write = ~/a/../.ssh", "all of your files"),
    (allowed("Read(//home/ada/.ssh/**)"), "read = /home/ada/.ssh", "credential"),
    (allowed("Read(.env)"), "read = .env", "credential"),
    (allowed("Edit(~/.bashrc)"), "write = ~/.bashrc", "run outside"),
    (allowed("Edit(/.git/hooks/**)"), "write = ./.git/hooks", "run outside"),
    (files(allowWrite=["/var/run/docker.sock"]), "write = /var/run/docker.sock", "run outside"),
    ({"network": {"allowUnixSockets": ["/run/d.sock"]}}, "sockets = /run/d.sock", "on Linux"),
    (allowed("WebFetch(domain:*)"), "allow = *", "every host"),
    (allowed("Read(~/a/b)", deny=["Read(~/a/**)"]), "read = ~/a/b", "denial wins"),
    (allowed("Edit(~/a/b/c)", ask=["Edit(b)"]), "write = ~/a/b/c", "denial wins"),
    (files(allowWrite=["~/a/b"], denyWrite=["/home/ada/a"]), "write = ~/a/b", "denial wins"),
    (allowed("WebFetch(domain:a.test)", deny=["WebFetch"]), "allow = a.test", "not carried"),
    (allowed("Edit(~/a)", deny=["Edit"]), "write = ~/a", "not carried"),
    ({"network": {"allowedDomains": ["*.a.test"], "denyRead": ["x*.a.test"]}},
     "allow = *.a.test", "not carried"),
])
def test_import_comments_out_a_grant_that_is_wider_or_opens_the_host(postern, settings, line, why):
    result = convert(postern, settings)
    lines = result.ok().splitlines()
    assert why in lines[lines.index(f"# {line}") - 1] and "commented out" in result.stderr
    assert all(rule.startswith(("hide", "protect")) for rule in rules_in(result.stdout))


@pytest.mark.parametrize("rule", ["Write(//**)", "Write(~/notes/**)", "Edit(~/n?tes)"])
def test_import_grants_nothing_for_a_rule_that_the_source_ignores(postern, rule):
    result = convert(postern, allowed(rule))
    assert (result.returncode, result.stdout) == (1, "") and "allow[0]" in result.stderr


def test_import_keeps_the_grants_that_mean_the_same(postern):
    settings = files(denyRead=["~/a"], allowRead=["~/a/b"], allowWrite=["~/.cache/x", "/srv/a"])
    assert rules_in(convert(postern, settings).ok()) == [
        "write = ~/.cache/x", "write = /srv/a", "read = ~/a/b", "hide = ~/a"]


def test_import_keeps_every_kind_of_denial(postern, scratch):
    secrets = [write(scratch / name, "hunter2") for name in ("key", "masked", "[id]")]
    result = convert(postern, {"sandbox": {
        "credentials": {"files": [{"path": str(secrets[0]), "mode": "deny"},
                                  {"path": str(secrets[1]), "mode": "mask"}],
                        "envVars": [{"name": "GH_TOKEN", "mode": "mask"}]},
        "filesystem": {"denyRead": [{"path": str(secrets[2]), "literal": True}]},
        "network": {"allowedDomains": ["*.a.test"], "deniedResolvedAddresses": ["203.0.113.64/26"],
                    "denyWrite": ["w.a.test/api/**"], "askRead": [{"path": ["r.a.test"]}]}},
        "permissions": {"ask": ["WebFetch(domain:q.a.test)"]}})
    postern.config(result.ok())
    assert "--secret GH_TOKEN=HOST" in result.stderr and "deny = 203.0.113.64/26" in result.stdout
    assert [postern("check", f"{name}.a.test").returncode for name in "xwrq"] == [0, 1, 1, 1]
    write(scratch / "open", "plain")
    assert postern.sh(f"cat {scratch}/*").stdout == "plain"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_import_reads_json_with_comments_and_trailing_commas(postern, ending):
    text = """// "mine"
        { /* two
             lines */ "network": {"allowedDomains": ["https://a.test", // "b.test",
        ],}, "filesystem": {"denyRead": ["//srv/*/x,]", "a\\"//b"]}, }""".replace("\n", ending)
    assert rules_in(postern("import", "-", input=text).ok()) == [
        "allow = a.test:443", 'hide = "/srv/*/x,]"', 'hide = a"//b']


def test_import_names_the_line_of_broken_json(postern):
    result = postern("import", "-", input='/* a\nb */ {"network":\n/* open')
    assert result.returncode == 2 and "-:3:" in result.stderr and result.stdout == ""


@pytest.mark.parametrize("access", [
    "http_access allow good daytime",
    "http_access deny all\nhttp_access allow good",
    "acl bad dstdom_regex ^x\nhttp_access deny bad\nhttp_access allow good",
    'acl bad dstdomain "/etc/bad"\nhttp_access deny bad\nhttp_access allow good',
])
def test_import_comments_out_what_squid_allows_only_in_part(postern, access):
    shown = postern("import", "-", input=f"acl good dstdomain .a.test\n{access}\n").ok()
    assert "# allow = .a.test" in shown and rules_in(shown) == []


def test_import_takes_1024_paths(postern):
    paths = [f"/srv/{number}" for number in range(1025)]
    assert len(rules_in(convert(postern, files(denyRead=paths[1:])).ok())) == 1024
    result = convert(postern, files(denyRead=paths))
    assert result.returncode == 2 and "more than 1024 paths" in result.stderr
