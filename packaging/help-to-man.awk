# Turns each "@command NAME", and the --help that follows it, into a subsection of a man page. A flag that an earlier
# command has described in the same words is only named.

function roff(text,    pieces, count, i) {
    count = split(text, pieces, "\\")
    text = pieces[1]
    for (i = 2; i <= count; i++)
        text = text "\\e" pieces[i]
    gsub(/-/, "\\-", text)
    gsub(/`/, "\\(ga", text)
    return text ~ /^[.']/ ? "\\&" text : text
}

# The words after the first `count`.
function after(count,    text) {
    for (text = $0; count > 0; count--)
        sub(/^ *[^ ]+ */, "", text)
    return text
}

function item(name, value, text) {
    print ".TP\n\\fB" roff(name) "\\fR" (value == "" ? "" : " \\fI" roff(value) "\\fR") "\n" roff(text)
}

function name_shared_flags() {
    if (shared != "")
        print ".PP\nAs described above: " shared "."
    shared = ""
}

/^@command / { name_shared_flags(); print ".SS " $2; next }
/^Usage: / { print ".B " roff(after(1)); next }
/^Flags:$/ { next }
/^$/ { paragraph = 1; next }
/^  --/ && described[$0]++ { shared = shared (shared == "" ? "" : ", ") "\\%\\fB" roff($1) "\\fR"; next }
/^  --[^ ]+ [^ ]/ { item($1, $2, after(2)); next }
/^  [^ ]/ { item($1, "", after(1)); next }
{ print (paragraph ? ".PP\n" : "") roff($0); paragraph = 0 }
END { name_shared_flags() }
