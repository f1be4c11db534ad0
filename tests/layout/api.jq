# From clang's syntax tree of the public headers to a C program's statements, which print one line for each fact.

def is_public: (.name // "") | test("^(comm|COMM|QMP)_");

# Versions of clang spell these differently.
def spelling: .type.qualType | gsub("\\b_Bool\\b"; "bool") | sub("^(?<tag>union|struct|enum) .*\\((unnamed|anonymous).*"; .tag);

def say($kind; $name; $text): "puts(\([$kind, $name, $text] | join("\t") | tojson));";

# The members of a struct or union that is defined within another follow that definition.
def members($type; $path):
  (.inner // []) as $parts | range($parts | length) as $i | $parts[$i] | select(.kind == "FieldDecl")
  | (if .name then "MEMBER(\($type), \($path + .name), \(spelling | tojson));" else empty end),
    ((if .name then $path + .name + "." else $path end) as $inner
     | $parts[$i - 1] | select($i > 0 and .kind == "RecordDecl" and .completeDefinition) | members($type; $inner));

.inner as $all
| ([$all[] | select(.kind == "TypedefDecl" and is_public)
    | {key: (first(.. | .decl?.id? // empty) // ""), value: .name}] | reverse | from_entries) as $typedefs
| $all[]
| if .kind == "FunctionDecl" and is_public then
    say(if .storageClass == "static" then "inline" else "function" end; .name; spelling)
  elif .kind == "VarDecl" and is_public then
    say("variable"; .name; spelling)
  elif .kind == "TypedefDecl" and is_public then
    .name as $name | say("type"; $name; spelling | if endswith(" " + $name) then split(" ")[0] else . end)
  elif .kind == "EnumDecl" then
    ($typedefs[.id] // "int") as $type | .inner[] | select(is_public) | "CONSTANT(\(.name), \"\($type)\");"
  elif .kind == "RecordDecl" and .completeDefinition and (is_public or $typedefs[.id]) then
    ($typedefs[.id] // "\(.tagUsed) \(.name)") as $type | "STRUCT(\($type));", members($type; "")
  else
    empty
  end
