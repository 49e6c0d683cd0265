"""The docs' examples work. A block marked `run` is run against a server with scripted providers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stayline.engine.embed import load_config
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(label):
    return [
        pytest.param(code, id=f"{page.parent.name}-{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(rf"(?ms)^```{label}\n(.*?)^```", page.read_text()))
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def run(server, tmp_path):
    (tmp_path / "stayline.toml").write_text(SCRIPTED)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"STAYLINE_API_KEY": KEY, "PATH": path, "no_proxy": "*"}

    def run(program, code):
        command = [*program, "-c", code.replace("http://127.0.0.1:8470", server.url)]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize("code", blocks("toml"))
def test_config_examples_load(tmp_path, code):
    secret = "A" * 32  # The reader makes their own.
    (tmp_path / "c.toml").write_text(code.replace('secret = "..."', f'secret = "{secret}"'))
    assert load_config(tmp_path / "c.toml").model_fields_set


@pytest.mark.parametrize("code", blocks("python run"))
def test_python_examples_run(run, code):
    done = run([sys.executable], code)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


@pytest.mark.parametrize("code", blocks("sh run"))
def test_shell_examples_run(run, code):
    need("curl")
    done = run(["sh", "-e"], code)
    assert done.returncode == 0, done.stderr


def test_the_first_hours_agent_answers_and_passes_its_own_test(run, tmp_path):
    agent, test = re.findall(r"(?ms)^```python.*?\n(.*?)^```", (ROOT / "docs/start.md").read_text())
    (tmp_path / "desk.py").write_text(agent)
    (tmp_path / "test_desk.py").write_text(test)
    done = run(["sh", "-e"], "stayline call --app desk:agent --text Hi; pytest -q test_desk.py")
    assert done.returncode == 0 and "Help desk." in done.stdout, done.stdout + done.stderr


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / page for page in re.findall(r"\]\(([\w/-]+\.md)", index.read_text())}
    assert listed == set(ROOT.glob("docs/**/*.md")) - {index}


@pytest.mark.parametrize(
    ("term", "page"),
    [
        ("vad", "guides/turn-taking.md"),
        ("endpointing", "guides/turn-taking.md"),
        ("turn detection", "guides/turn-taking.md"),
        ("barge-in", "guides/turn-taking.md"),
        ("backchannel", "guides/turn-taking.md"),
        ("dtmf", "guides/phone.md"),
        ("speech-to-text", "reference/providers.md"),
    ],
)
def test_the_index_leads_from_the_fields_terms_to_their_pages(term, page):
    rows = (ROOT / "docs/README.md").read_text().lower().splitlines()
    assert any(term in row and f"({page})" in row for row in rows)
    assert term in (ROOT / "docs" / page).read_text().lower()


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "examples/README.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
