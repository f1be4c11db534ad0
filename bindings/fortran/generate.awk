# From the record of the C API to the modules latcomm_constants and latcomm_c.
# Usage: awk -v version=1.2.3 -f generate.awk api.txt

BEGIN {
    FS = "\t"
    count = split("int size_t ptrdiff_t int32_t int64_t", integers, " ")
    for (i = 1; i <= count; i++)
        know(integers[i], "integer(c_" integers[i] ")", "0")
    know("uint32_t", "integer(c_int32_t)", "0")
    know("uint64_t", "integer(c_int64_t)", "0")
    know("unsigned int", "integer(c_int)", "0")
    know("unsigned long long", "integer(c_long_long)", "0")
    know("bool", "logical(c_bool)", ".false.")
    know("char", "character(kind=c_char)", "c_null_char")
    know("float", "real(c_float)", "0")
    know("double", "real(c_double)", "0")
    know("union", "real(c_double)", "0") # Fortran has none, so comm_located_t holds its first member
    know("pointer", "type(c_ptr)", "c_null_ptr")
    know("callback", "type(c_funptr)", "c_null_funptr")
}

function know(type, declaration, zero) {
    fortran[type] = declaration
    zeros[type] = zero
}

function class_of(type) {
    return type ~ /\(\*\)/ ? "callback" : type ~ /\*( ?const)?$/ ? "pointer" : type
}

function constant(name, value) {
    constant_names[++constants] = name
    constant_values[constants] = value
}

function end_struct() {
    if (struct != "")
        types = types "  end type\n"
    struct = ""
}

function member(name, type,    shape, class) {
    for (shape = ""; match(type, /\[[0-9]+\]$/); type = substr(type, 1, RSTART - 1))
        shape = shape (shape == "" ? "" : ", ") substr(type, RSTART + 1, RLENGTH - 2)
    class = class_of(type)
    if (!(class in fortran)) {
        print "generate.awk has no Fortran type for " type ", of " struct "." name | "cat >&2"
        exit failed = 1
    }
    types = types "    " fortran[class] " :: " name (shape == "" ? "" : "(" shape ")") " = " \
            (name == "size" && $3 == "at 0" ? struct_bytes : zeros[class]) "\n"
}

# A pointer to what can be written may be to one element or to many, and C's type doesn't say which. So it stays an
# address. Returns "" for a type that Fortran lacks.
function argument(type, name,    target) {
    target = type
    if (type ~ /^[a-z_ ]+ \*\*$/)
        return "type(c_ptr), optional :: " name
    if (sub(/^const /, "", target) && sub(/ \*$/, "", target) && target in fortran)
        return fortran[target] ", intent(in), optional :: " name (target in is_struct ? "" : "(*)")
    return class_of(type) in fortran ? fortran[class_of(type)] ", value :: " name : ""
}

function interface(name, signature,    result, list, parts, count, i, names, body, line, kind, is_pure) {
    result = substr(signature, 1, index(signature, "(") - 1)
    sub(/ $/, "", result)
    list = substr(signature, index(signature, "(") + 1)
    sub(/\)( __attribute__.*)?$/, "", list)
    gsub(/[^,(]*\(\*\)\([^)]*\)/, " callback", list)
    count = list == "void" ? 0 : split(list, parts, ",")
    for (i = 1; i <= count; i++) {
        sub(/^ /, "", parts[i])
        if ((line = argument(parts[i], "a" i)) == "")
            return "    ! " name " is left out: Fortran has no " parts[i] "\n"
        names = names (i > 1 ? ", " : "") "a" i
        body = body "      " line "\n"
    }
    kind = result == "void" ? "subroutine" : "function"
    if (kind == "function")
        body = body "      " fortran[class_of(result)] " :: c_" name "\n"
    # Getters are pure, so that they can give the size of an array or the length of a string.
    gsub(/const [a-z0-9_]+ \*(,|$)/, "", list)
    is_pure = kind == "function" && list !~ /\*/ && name != "comm_fail_text"
    return "    " (is_pure ? "pure " : "") kind " c_" name "(" names ") &\n" \
           "        bind(c, name='" name "')\n      import\n" body "    end " kind "\n"
}

$2 !~ /^(comm|COMM)_/ { next }
$1 != "member" { end_struct() }
$1 == "constant" { constant($2, $3) }
$1 == "type" && $3 == "enum" { know($2, fortran["int"], "0") }
$1 == "type" && $3 != "union" && class_of($3) in fortran { know($2, fortran[class_of($3)], zeros[class_of($3)]) }
$1 == "struct" {
    struct = $2
    struct_bytes = substr($3, length("bytes ") + 1)
    is_struct[struct] = 1
    know(struct, "type(" struct ")", struct "()")
    types = types "\n  type, bind(c) :: " struct "\n"
}
$1 == "member" && struct != "" && split($2, path, ".") == 2 { member(path[2], $5) }
$1 == "function" {
    is_function[toupper($2)] = 1
    interfaces = interfaces interface($2, $3)
}

END {
    if (failed)
        exit 1
    end_struct()
    split(version, part, ".")
    constant("COMM_VERSION_MAJOR", part[1])
    constant("COMM_VERSION_MINOR", part[2])
    constant("COMM_VERSION_PATCH", part[3])
    constant("COMM_VERSION", part[1] * 10000 + part[2] * 100 + part[3])

    print "! Written by bindings/fortran/generate.awk from tests/layout/api.txt.\n"
    print "module latcomm_constants\n  implicit none\n"
    for (i = 1; i <= constants; i++) {
        name = constant_names[i] (constant_names[i] in is_function ? "_F" : "")
        print "  integer, parameter :: " name " = " constant_values[i]
    }
    print "end module\n"
    print "module latcomm_c\n  use, intrinsic :: iso_c_binding\n  use latcomm_constants\n  implicit none"
    print types "\n  interface\n" interfaces "  end interface\nend module"
}
