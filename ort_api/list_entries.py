"""Lists the members of ONNX Runtime's function table as FRIT_ORT_ENTRY(Name). Arguments: the header, and the output."""

import re
import sys
from pathlib import Path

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
    raise SystemExit(f"cannot read this member of OrtApi: {declaration}")


def main() -> None:
    code = re.sub(r"/\*.*?\*/|//[^\n]*", "", Path(sys.argv[1]).read_text(), flags=re.DOTALL)
    members = code.partition("struct OrtApi {")[2].partition("\n};")[0].split(";")[:-1]
    Path(sys.argv[2]).write_text("".join(f"FRIT_ORT_ENTRY({name_of(member)})\n" for member in members))


if __name__ == "__main__":
    main()
