# Completion for fish. Commands and options are read from postern's own --help.

function __postern_presets
    postern presets 2>/dev/null | string replace -rf '^@([\w.-]+)  .*' '$1'
end

function __postern_words
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    if test (count $words) -eq 1; or test "$words[2]" = help
        postern --help | sed -n '/^Commands:/,/^$/p' | string replace -rf '^  ([a-z]+) +' '$1\t'
        return
    end
    set -l help (postern $words[2] --help 2>/dev/null | sed -n '/^Options:/,/^$/p')
    set -l valued (string replace -rf '^  (--\S+) \S.*' '$1' -- $help)

    if test $words[2] = enter; and set -l dashes (contains -i -- -- $words)
        set -e words[1..$dashes]
        complete --do-complete (string join -- ' ' $words "$current")
        return
    end

    # The options of these two end at the first other word, which begins a command of its own.
    if contains -- $words[2] run escalate
        set -l rest $words[3..] "$current"
        while string match -q -- '-?*' "$rest[1]"; and set -q rest[2]; and test "$rest[1]" != --
            contains -- $rest[1] $valued; and set -e rest[1]
            set -e rest[1]
        end
        if test "$rest[1]" = --; and set -q rest[2]
            set -e rest[1]
        end
        if set -q rest[1]; and not string match -q -- '-*' "$rest[1]"
            complete --do-complete "$rest"
            return
        end
    end

    set -l value (string replace -rf "^  \Q$words[-1]\E (\S+).*" '$1' -- $help)
    switch "$words[-1]:$value:$words[2]:$current"
        case '--mode:*'
            printf '%s\n' network workspace strict
        case '--tier:*'
            printf '%s\n' none proxy-only open
        case '--shell:*'
            printf '%s\n' sh fish powershell cmd
        case '--run:*'
            echo last
            postern log --runs 2>/dev/null | string replace -rf '^([0-9a-f]{8}) +' '$1\t' | tr -s ' '
        case '--command:*'
            complete --do-complete "$current"
        case '--env:*'
            set --names --export
        case '*:--draft=*'
            postern drafts 2>/dev/null | awk 'NR > 1 { print "--draft=" $1 }'
        case '*:DIR:*'
            __fish_complete_directories "$current"
        case '*::*:-*'
            string replace -rf '^  (--[a-z-]+)\S* \S* +' '$1\t' -- $help
        case '*:FILE:*' '*:PATH:*' '*::import:*' '*::diff:*' '*::apply:*' '*::discard:*' \
            '*::undo:*'
            __fish_complete_path "$current"
        case '*:RULE:*' '*::allow:*' '*::deny:*'
            printf '@%s\n' (__postern_presets)
        case '*::enter:*' '*::stop:*' '*::publish:*'
            postern ps 2>/dev/null | string replace -rf '^([0-9a-f]{8}) +' '$1\t' | tr -s ' '
        case '*::presets:*'
            __postern_presets
    end
end

complete --command postern --no-files --arguments '(__postern_words)'
