"""Every example in the documentation runs, and every link resolves.

The package test runs the C++ examples, against an installed copy of the library.
"""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
PAGES = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)


def find_commands(page):
    return [
        line
        for block in find_code_blocks(page, "sh")
        for line in re.findall(r"(?m)^gradfit .*", block)
    ]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if find_commands(page) or find_code_blocks(page, "python")],
    ids=lambda p: p.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(REPOSITORY_ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    for line in find_commands(page):
        subprocess.run(line, shell=True, check=True)
    code = "\n".join(find_code_blocks(page, "python"))
    if "import onnxruntime" in code:
        pytest.importorskip("onnxruntime")
    exec(code, {})
    for program in find_code_blocks(page, "c"):
        Path("example.c").write_text(program)
        subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "example.c", "-lm"], check=True)
        output = subprocess.check_output(["./a.out"], text=True)
        assert f"/* {output.strip()} */" in program


def find_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in find_anchors(target)
