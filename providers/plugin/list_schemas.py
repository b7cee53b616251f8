"""Lists every version of ONNX's operators as rows of `Schema` (schemas.h).

Arguments: the output, and the folder that holds the package onnx.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

# ONNX Runtime's own operator, whose defaults plugins read without giving one of their own.
COMPILED = ("com.microsoft", "EPContext", 1, "inputs:T", "outputs:T", "embed_mode=i1 main_context=i1 max_size=i0")


def spell_default(name: str, value: Any) -> str:
    """The letter is the element's type, and a capital for a list."""
    is_list = isinstance(value, list)
    items = value if is_list else [value]
    letter = {int: "i", float: "f", bytes: "s"}[type(items[0])]
    texts = [item.decode() if isinstance(item, bytes) else repr(item) for item in items]
    if any(" " in text or "," in text for text in texts):
        raise SystemExit(f"cannot spell the default of the attribute {name}: {value}")
    return f"{name}={letter.upper() if is_list else letter}{','.join(texts)}"


def spell_parameters(parameters: Any) -> str:
    return " ".join(f"{each.name}:{each.type_str}".replace(" ", "") for each in parameters)


def main() -> None:
    output, folder = sys.argv[1:]
    sys.path.insert(0, folder)
    onnx = importlib.import_module("onnx")
    rows = [COMPILED]
    for schema in onnx.defs.get_all_schemas_with_history():
        defaults = " ".join(
            spell_default(name, onnx.helper.get_attribute_value(attribute.default_value))
            for name, attribute in sorted(schema.attributes.items())
            if attribute.default_value.type
        )
        parameters = spell_parameters(schema.inputs), spell_parameters(schema.outputs)
        rows.append((schema.domain, schema.name, schema.since_version, *parameters, defaults))
    lines = [f"constexpr int kNewestListedOpset = {onnx.defs.onnx_opset_version()};", "constexpr Schema kSchemas[] = {"]
    lines += ["{" + ", ".join(map(json.dumps, row)) + "}," for row in sorted(rows)]
    Path(output).write_text("\n".join([*lines, "};\n"]))


if __name__ == "__main__":
    main()
