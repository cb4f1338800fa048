import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"
# A Python block, and the text block under it if there is one.
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page.name for page in sorted(DOCS.glob("*.md"))] + ["../README.md"]
)
def test_examples_print_the_documented_output_and_links_resolve(page, capsys):
    text, namespace = (DOCS / page).read_text(encoding="utf-8"), {}
    examples = EXAMPLE.findall(text)
    for code, expected in examples:
        exec(code, namespace)
        assert capsys.readouterr().out == expected, code
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert "//" in link or ((DOCS / page).parent / link).exists(), link
