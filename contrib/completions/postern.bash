# Completion for bash. Commands and options are read from postern's own --help.

_postern_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$cur")
}

_postern_presets() {
    "$1" presets 2>/dev/null | sed -n 's/^@\([[:alnum:]_.-]*\)  .*/\1/p'
}

_postern_logged_runs() {
    "$1" log --runs 2>/dev/null | grep -Eo '^[0-9a-f]{8}'
}

_postern_rules() {
    _postern_offer -W "$(_postern_presets "$1" | sed 's/^/@/')"
}

_postern_runs() {
    "$1" ps 2>/dev/null | sed -n 's/^\([0-9a-f]\{8\}\) .*/\1/p'
}

_postern_drafts() {
    "$1" drafts 2>/dev/null | awk 'NR > 1 { print $1 }'
}

_postern() {
    local cur prev words cword help at
    _init_completion -n =:@ || return
    local program=${words[0]} command=${words[1]}

    if ((cword == 1)) || [[ $command == help ]]; then
        help=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
        _postern_offer -W "$help --help --version"
        return
    fi
    help=$("$program" "$command" --help 2>/dev/null | sed -n '/^Options:/,/^$/p')

    if [[ $cur == --draft=* ]]; then
        cur=${cur#*=}
        _postern_offer -W "$(_postern_drafts "$program")"
        return
    fi

    # These run a command of their own: enter after "--", and the others at any word but an option.
    if [[ $command == run || $command == escalate ||
        ($command == enter && " ${words[*]:0:cword} " == *" -- "*) ]]; then
        for ((at = 2; at <= cword; at++)); do
            if ((at < cword)) && [[ ${words[at]} == -- ]]; then
                ((at++))
            elif [[ ${words[at]} == -* ]]; then
                [[ $help != *"  ${words[at]} "[!\ ]* ]] || ((at++))
                continue
            elif [[ $command == enter ]]; then
                continue
            fi
            # COMP_WORDS is also split at = and :, so count back from the end.
            _command_offset "$((at == cword ? COMP_CWORD : COMP_CWORD - (cword - at)))"
            return
        done
    fi

    local value
    value=$(awk -v option="$prev" '$1 == option && index($0, $1 " " $2) { print $2 }' <<<"$help")
    case $prev:$value in
    --mode:*) _postern_offer -W "network workspace strict" ;;
    --tier:*) _postern_offer -W "none proxy-only open" ;;
    --shell:*) _postern_offer -W "sh fish powershell cmd" ;;
    --run:*) _postern_offer -W "last $(_postern_logged_runs "$program")" ;;
    --command:*) _postern_offer -c ;;
    --env:*) _postern_offer -e ;;
    *:FILE | *:PATH) _filedir ;;
    *:DIR) _filedir -d ;;
    *:RULE) _postern_rules "$program" ;;
    *:) case $command:$cur in
        *:-*) _postern_offer -W "$(awk '$1 ~ /^--/ { sub(/\[.*/, ""); print $1 }' <<<"$help")" ;;
        allow:* | deny:*) _postern_rules "$program" ;;
        presets:*) _postern_offer -W "$(_postern_presets "$program")" ;;
        enter:* | stop:* | publish:*) _postern_offer -W "$(_postern_runs "$program")" ;;
        import:* | diff:* | apply:* | discard:* | undo:*) _filedir ;;
        esac ;;
    esac
}

complete -F _postern postern
