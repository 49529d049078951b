"""The examples of docs/how-it-works.md run as they are printed, and the docs' links lead somewhere."""

import re
import sys
from pathlib import Path

import pytest
from cells import FLAT, TALL, observe, path, write_capture

from kinema4d_ros.formats.plans import write_plan

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/how-it-works.md").read_text()


@pytest.fixture
def usage(tmp_path, monkeypatch):
    *definitions, usage = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    (tmp_path / "my_cell.py").write_text("\n".join(definitions))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield usage
    sys.modules.pop("my_cell", None)


def test_the_python_example_is_stopped_by_its_check(usage, capsys):
    write_capture(Path("capture"), observe(FLAT))
    exec(usage, {})
    assert capsys.readouterr().out == "unsafe z rises too high.\n"


@pytest.mark.parametrize(("standing", "height", "status"), [(FLAT, 0.2, 0), (FLAT, 0.45, 1), (TALL, 0.2, 3)])
def test_the_command_heeds_the_check_and_the_model(usage, command, standing, height, status):
    write_plan(write_capture(Path("capture"), observe(standing)) / "plan.yaml", path((-0.15, 0, height)))
    (line,) = re.findall(r"^kinema4d (predict .*)$", PAGE, re.M)
    code, said = command(*line.split())
    assert code == status, said
    assert Path("result/preview.mp4").stat().st_size


def test_every_link_between_the_pages_has_its_target():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)$", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, file, anchor)
