# Turns the INI files that it is given into the C table of built-in presets.
BEGIN {
    print "#include \"policy/presets/presets.h\"\n"
    print "const struct built_in_preset presets_built_in[] = {"
}
FNR == 1 {
    name = FILENAME
    sub(/^.*\//, "", name)
    sub(/\.ini$/, "", name)
    printf "%s    {\"@%s\",\n", (NR > 1 ? "    },\n" : ""), name
}
{
    gsub(/["?\\]/, "\\\\&")
    printf "     \"%s\\n\"\n", $0
}
END {
    print "    },\n    {NULL, NULL},\n};"
}
