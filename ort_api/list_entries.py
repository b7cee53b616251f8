"""Lists the members of each function table as a macro: FRIT_ENTRIES_OF_OrtApi(ENTRY) is ENTRY(CreateStatus) and so on.

Arguments: the output, and the headers.
"""

import re
import sys
from pathlib import Path

# Comments, and the placeholder that a minimal build has for a table.
IGNORED = re.compile(r"/\*.*?\*/|//[^\n]*|#if defined\(ORT_MINIMAL_BUILD\).*?#else", re.DOTALL)
DECLARATIONS = [
    (r"ORT_API2_STATUS\(\s*(\w+)", "{}"),
    (r"ORT_CLASS_RELEASE\((\w+)", "Release{}"),
    (r"ORT_API_T\([^,]+,\s*(\w+)", "{}"),
    (r"ORT_API_CALL\s*\*\s*(\w+)", "{}"),
]


def name_of(declaration: str) -> str:
    for pattern, form in DECLARATIONS:
        if match := re.search(pattern, declaration):
            return form.format(match[1])
    raise SystemExit(f"cannot read this member of a function table: {declaration}")


def main() -> None:
    output, *headers = map(Path, sys.argv[1:])
    code = IGNORED.sub("", "".join(header.read_text() for header in headers))
    with output.open("w") as file:
        for table, body in re.findall(r"struct (\w+Api) \{(.*?)\n\};", code, flags=re.DOTALL):
            entries = " ".join(f"ENTRY({name_of(member)})" for member in body.split(";")[:-1])
            file.write(f"#define FRIT_ENTRIES_OF_{table}(ENTRY) {entries}\n")


if __name__ == "__main__":
    main()
