"""A small registry of this project's own."""

import json

ORDER = "shop.sales.Order.v1"
LINE = "shop.sales.Line.v1"
NOTE = "shop.sales.Note.v1"
GOOD_ORDER = {"customer": "C-17", "lines": [{"item": "tea", "count": 2}], "note": "leave it at the door"}

_DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
FILES = {
    "stypes/shop/sales/Line/v1/schema.json": {
        **_DRAFT,
        "type": "object",
        "properties": {"item": {"type": "string"}, "count": {"type": "integer", "minimum": 1}},
        "required": ["item", "count"],
    },
    "stypes/shop/sales/Note/v1/schema.json": {"type": "string", "maxLength": 20},
    "stypes/shop/sales/Order/v1/schema.json": {
        **_DRAFT,
        "type": "object",
        "properties": {
            "customer": {"type": "string"},
            "lines": {"type": "array", "items": {"$ref": f"urn:stype:{LINE}"}},
            "due": {"type": "string", "format": "date-time"},
        },
        "required": ["customer", "lines"],
    },
    "stypes/shop/sales/Order/v1/assertions.json": {
        "assertions": [
            {"id": "has_lines", "expression": "size(payload.lines) > 0", "message": "An order needs a line"},
            {"id": "customer_id", "expression": "payload.customer.matches('^C-[0-9]+$')", "message": "Bad customer"},
            {"id": "has_note", "expression": "has(payload.note)", "message": "Add a note", "severity": "info"},
        ]
    },
    "stypes/shop/sales/Order/v1/examples/tea.json": GOOD_ORDER,
    "stypes/shop/sales/Order/v1/negative/empty.json": {},
}


def write_registry(root, changes=None, encoding="utf-8", newline="\n"):
    for name, content in {**FILES, **(changes or {})}.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        path.write_text(text, encoding=encoding, newline=newline)
    return str(root)


def json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def samples(registry, kind):
    """The (SType, payload) pairs of a registry's "examples" or "negative" folders."""
    root = registry / "stypes"
    return [
        (".".join(path.parent.parent.relative_to(root).parts), json.loads(path.read_bytes()))
        for path in sorted(root.glob(f"**/{kind}/*.json"))
    ]
