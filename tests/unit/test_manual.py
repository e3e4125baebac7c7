"""The manual's examples and links hold."""

import re
import shlex
from pathlib import Path

import jsonschema
import pytest
import yaml
from manual import write_its_files
from typer.main import get_command

from perfsweep.cli.main import app
from perfsweep.outcomes import Failure
from perfsweep.plan.load import load_cluster, load_plan
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.measure import Measure
from perfsweep.sweep.model import Sweep
from perfsweep.sweep.profile import Profile
from perfsweep.sweep.schema import json_schema
from perfsweep.sweep.search import Search
from perfsweep.sweep.workload import Workload
from perfsweep.workloads.nvidia.knobs import KNOBS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = [block for page in PAGES for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
EXAMPLES += [file.read_text() for file in sorted([*ROOT.glob("sweeps/*.yaml"), *ROOT.glob("clusters/*.yaml")])]
SHELL = "".join(block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S))
COMMANDS = re.findall(r"(?m)(?:^|&& )perfsweep ([^>\n]*)", SHELL.replace("\\\n", ""))


@pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: text[:30])
def test_an_example_loads(tmp_path, text):
    (file := tmp_path / "example.yaml").write_text(text)
    write_its_files(tmp_path)
    schema = json_schema(Cluster if "workdir:" in text else Sweep)
    jsonschema.validate(yaml.safe_load(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text) | {"repeat": 3}, schema)
    if "workdir:" in text:
        assert load_cluster(file).workdir in text
    else:
        assert load_plan(file, str(ROOT / "clusters/example.yaml")).round


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_line_parses(line):
    name, *arguments = shlex.split(line, comments=True)
    command = get_command(app)
    chosen = command if name.startswith("-") else command.commands[name]
    chosen.make_parser(chosen.context_class(chosen)).parse_args(arguments if chosen is not command else [name])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("sweep-file.md", [*Sweep.model_fields, *Measure.model_fields, *Workload.model_fields.keys() - {"header"}]),
        ("search.md", list(Search.model_fields)),
        ("profiles.md", list(Profile.model_fields)),
        ("cluster.md", list(Cluster.model_fields)),
        ("commands.md", list(get_command(app).commands)),
        ("failures.md", list(Failure)),
        ("launchers.md", [name for each in KNOBS.values() for name in each]),
    ],
)
def test_nothing_is_left_out(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if not re.search(rf"`{name}[` ]", text)] == []
