# Compares two descriptions of the API, the record and then today's. Prints each difference as "grown" or "BROKEN".
BEGIN { FS = "\t" }

function report(verdict, key, text) {
    print verdict ": " key " " text
}

function details(line) {
    sub(/^[^\t]*\t[^\t]*\t/, "", line)
    gsub(/\t/, ", ", line)
    return line
}

function number(field) {
    sub(/^[a-z]+ /, "", field)
    return field + 0
}

{
    side = FILENAME == ARGV[1] ? "old" : "new"
    key = $1 " " $2
    facts[side, key] = details($0)
    if (!seen[key]++)
        keys[++count] = key
}

$1 == "struct" {
    bytes[side, $2] = number($3)
    alignment[side, $2] = number($4)
}

$1 == "member" {
    owner[key] = struct = substr($2, 1, index($2, ".") - 1)
    offset[side, key] = number($3)
    bytes[side, key] = number($4)
    if ($2 == struct ".size" && number($3) == 0)
        stamped[side, struct] = 1
    if (number($3) + number($4) > end[side, struct])
        end[side, struct] = number($3) + number($4)
}

# A new member lies past the old end of a struct that states its size, or else in what was reserved. Anywhere else,
# older programs have left its bytes undefined.
function check_new_member(key, struct,    room) {
    room = "member " struct ".reserved"
    if (stamped["old", struct] && offset["new", key] >= bytes["old", struct])
        appended[struct] += key ~ /\..*\./ ? 0 : bytes["new", key]
    else if (!(("old", room) in facts) || offset["new", key] < offset["old", room])
        return 0
    return 1
}

function may_change(key,    struct) {
    struct = substr(key, length("struct ") + 1)
    if (key ~ /^member .*\.reserved$/) # the struct's own size guards it
        return 1
    return key ~ /^struct / && stamped["old", struct] && bytes["new", struct] > bytes["old", struct] &&
        alignment["new", struct] == alignment["old", struct]
}

END {
    for (i = 1; i <= count; i++) {
        key = keys[i]
        if (!(("old", key) in facts)) {
            fits = !(("old", "struct " owner[key]) in facts) || check_new_member(key, owner[key])
            report(fits ? "grown" : "BROKEN", key, fits ? "is new" : "is new, where older programs have no room for it")
        } else if (!(("new", key) in facts)) {
            report(may_change(key) ? "grown" : "BROKEN", key, "is gone")
        } else if (facts["old", key] != facts["new", key]) {
            report(may_change(key) ? "grown" : "BROKEN", key, "was " facts["old", key] "; it is " facts["new", key])
        }
    }
    for (i = 1; i <= count; i++) {
        struct = substr(keys[i], length("struct ") + 1)
        if (keys[i] !~ /^struct / || !stamped["new", struct])
            continue
        if (end["new", struct] != bytes["new", struct])
            report("BROKEN", keys[i], "ends in padding, where a later member would not change its size")
        else if (struct in appended && appended[struct] != bytes["new", struct] - bytes["old", struct])
            report("BROKEN", keys[i], "has padding between new members, which an older library would take as set")
    }
}
