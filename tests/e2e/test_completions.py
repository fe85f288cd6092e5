"""The completions offer what --help lists, in each real shell."""
import re

import pytest

from rig import SOURCE, write

FOLDER = SOURCE / "contrib/completions"

# Each prints, for every argument, the candidates for that command line and then a line "END".
BASH = f"""
source /usr/share/bash-completion/bash_completion; source {FOLDER}/postern.bash
for COMP_LINE; do
    read -ra COMP_WORDS <<<"$COMP_LINE"; [[ $COMP_LINE != *" " ]] || COMP_WORDS+=("")
    COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)) COMP_POINT=${{#COMP_LINE}} COMPREPLY=()
    _postern; printf '%s\\n' "${{COMPREPLY[@]}}" END
done
"""
FISH = f"""
source {FOLDER}/postern.fish
for line in $argv; complete --do-complete $line | cut -f 1; echo END; end
"""
# zsh completes only in its line editor, so one is run on a pty, with compadd made to report.
ZSH_SETUP = f"""
fpath=({FOLDER} $fpath); autoload compinit; compinit -u -D
compadd() {{
    local -a found
    [[ " $* " == *" -"[OAD]" "* ]] || builtin compadd -O found "$@"
    print -l -- $found >>~/found
    builtin compadd "$@"
}}
report() {{ zle complete-word; print END >>~/found; BUFFER=; print REPORTED }}
zle -N report; bindkey '^T' report; unsetopt autolist; PS1=READY
"""
ZSH = """
zmodload zsh/zpty; zpty shell zsh -d -i; zpty -r shell seen '*READY*'
for line; do zpty -wn shell "$line"$'\\x14'; zpty -r shell seen '*REPORTED*'; done
zpty -d shell; cat ~/found
"""
SHELLS = {"bash": ["bash", "-c", BASH, "bash"], "fish": ["fish", "--no-config", "-c", FISH],
          "zsh": ["zsh", "-fc", ZSH, "zsh"]}


def section(text, title):
    return set(re.findall(r"^  ([\w-]+)", text.split(f"{title}:\n")[1].split("\n\n")[0], re.M))


@pytest.mark.parametrize("shell", SHELLS)
def test_completions_match_the_help(postern, home, workspace, shell):
    write(home / ".zshrc", ZSH_SETUP)
    write(workspace / "policy.ini")
    write(postern.user_file.parent / "presets/Work.2.ini")
    write(postern.log.path, '{"v":1,"time":"2026-01-01T00:00:00Z","run":"0123abcd",'
                            '"event":"allowed"}\n')
    commands = section(postern("--help").ok(), "Commands")
    assert {"run", "proxy", "log"} <= commands
    postern.start("run", "sh", "-c", "echo ready; exec sleep 60").wait_output("ready")
    run = postern("ps").ok().splitlines()[1].split()[0]
    expected = {
        **{f"postern {each} {run[0]}": {run} for each in ("enter", "stop", "publish")},
        "postern enter -- whoam": {"whoami"},
        f"postern enter {run} -- whoam": {"whoami"},
        **{f"postern {each} --": section(postern(each, "--help").ok(), "Options")
           for each in commands},
        "postern pr": {each for each in commands if each.startswith("pr")},
        "postern run --mode ": {"network", "workspace", "strict"},
        "postern run --quiet --tier ": {"none", "proxy-only", "open"},
        "postern run --config pol": {"policy.ini"},
        "postern config --command whoam": {"whoami"},
        "postern run --env LOGNAM": {"LOGNAME"},
        "postern allow --read pol": {"policy.ini"},
        "postern log --run ": {"last", "0123abcd"},
        "postern run --allow @py": {"@pypi"},
        "postern allow @py": {"@pypi"},
        "postern presets py": {"pypi"},
        "postern presets Wo": {"Work.2"},
        "postern run --allow a.test whoam": {"whoami"},
        "postern run --draft whoam": {"whoami"},
        "postern apply --draft pol": {"policy.ini"},
        "postern run -- whoam": {"whoami"},
        "postern run --quiet postern pre": {"presets"},
    }
    postern.run("--draft=tidy", "true").ok()
    *answers, draft, _ = postern.outside(*SHELLS[shell], *expected,
                                         "postern diff --draft=t").ok().split("END\n")
    assert {word.removeprefix("--draft=") for word in draft.split()} == {"tidy"}
    offered = {line: {word for word in answer.split() if word.startswith(line.split(" ")[-1])}
               for line, answer in zip(expected, answers)}
    assert offered == expected
