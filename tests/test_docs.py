"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest

from support.models import REPOSITORY

PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "models" / "README.md",
    *sorted((REPOSITORY / "docs").glob("*.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:python|sh test)")], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "models").symlink_to(REPOSITORY / "models")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out == "".join(blocks(page, "text"))
    for line in "".join(blocks(page, "sh test")).splitlines():
        subprocess.run([sys.executable, "-m", *shlex.split(line)], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
