"""`dragoman check` refuses the files that `dragoman serve` refuses."""

import pytest

from tests.harness import run_dragoman

AGENT = '[agents.lab]\nurl = "localhost:8000"\n'


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[agents.lab]\nurl = "a2b+localhost:8000"', "agents.lab.url"),
        ('[agents."my agent"]\nurl = "localhost:8000"', "my-agent"),
        ('[agents.lab]\nurl = [{url = "localhost:8000", weight = 0}]', "weight"),
        ('listen = "0.0.0.0:8700"\n' + AGENT, "passthrough"),
    ],
)
def test_a_file_that_cannot_be_served_fails(tmp_path, text, named):
    (path := tmp_path / "dragoman.toml").write_text(text)
    checked = run_dragoman("check", path)
    assert checked.returncode == 1
    assert named in checked.stdout


def test_a_good_file_passes_and_its_store_is_left_alone(tmp_path):
    (path := tmp_path / "dragoman.toml").write_text('store = "tasks.db"\n' + AGENT)
    assert run_dragoman("check", path).returncode == 0
    assert list(tmp_path.iterdir()) == [path]
