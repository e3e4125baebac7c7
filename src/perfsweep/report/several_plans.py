"""What `perfsweep plan` shows of several sweeps: a row for each, and all that is wrong with any."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from perfsweep.plan.several import Plans
from perfsweep.report import plan
from perfsweep.report.document import Block, Callout, Cell, Code, Paragraph, Sheet
from perfsweep.wording import count


def describe(loaded: Mapping[str, Plans], errors: Mapping[str, str]) -> dict[str, Any]:
    """Both are by the names that were given."""
    uses = Counter((part.sweep.name, part.cluster.name) for plans in loaded.values() for part in plans)
    sweeps = []
    for source, plans in loaded.items():
        own: dict[str, Any] = {"source": source} | plan.describe(plans, plan.expected_gpu_hours(plans))
        if any(uses[part.sweep.name, part.cluster.name] > 1 for part in plans):
            own["warnings"].append(
                f"Another of these is also called `{plans.sweep.name}`. In a night, the two would be taken for one "
                "sweep. Give each its own `name`."
            )
        sweeps.append(own)
    costs = [each["max_gpu_hours"] for each in sweeps]
    return {
        "sweeps": sweeps,
        "errors": [{"source": source, "error": error} for source, error in errors.items()],
        "max_gpu_hours": None if None in costs else sum(costs),
    }


def document(described: Mapping[str, Any]) -> list[Block]:
    sweeps, errors, most = described["sweeps"], described["errors"], described["max_gpu_hours"]
    numeric = ["cases", "variants", "jobs", "most GPU-hours"]
    sheet = Sheet(["sweep", "cluster", *numeric], numeric)
    blocks: list[Block] = [sheet]
    for each in sweeps:
        cost = "no time limit" if each["max_gpu_hours"] is None else f"{each['max_gpu_hours']:,.1f}"
        sizes = (f"{number:,}" for number in (len(each["cases"]), len(each["variants"]), each["jobs"]))
        sheet.rows.append([*map(Cell, (each["name"], each["cluster"], *sizes, cost))])
        blocks += [Callout("warning", Paragraph(f"{each['source']}: {words}")) for words in each["warnings"]]
    blocks += [Callout("alarm", Paragraph(f"{each['source']} cannot run:"), [Code(each["error"])]) for each in errors]
    said = f"{len(sweeps)} of {count(len(sweeps) + len(errors), 'sweep')} can run"
    if sweeps and most is not None:
        said += f", for at most {most:,.1f} GPU-hours"
    return [*blocks, Paragraph(lead=f"{said}.")]
