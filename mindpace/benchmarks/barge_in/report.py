"""The results as JSON, as JUnit XML and as one HTML page."""

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib import resources
from pathlib import Path
from xml.etree import ElementTree

import jinja2

from mindpace import atomic
from mindpace.benchmarks.barge_in.figures import MEASURES, Requirement, cells
from mindpace.benchmarks.barge_in.results import FORMAT_VERSION, Result
from mindpace.benchmarks.barge_in.scenarios import BargeInSettings
from mindpace.benchmarks.reports import CAPTION, rows_of, save_json
from mindpace.clients.terminal import printable

PASSES_WITH_AUDIO = 5  # For each server and kind. Every other outcome has its audio in the page.


@dataclass(frozen=True)
class Report:
    settings: BargeInSettings
    servers: dict[str, list[Result]]
    requirements: Sequence[Requirement] = ()

    def checks(self, server: str) -> dict[str, str | None]:
        """Each requirement, with its shortfall if it has one."""
        return {str(requirement): requirement.shortfall(self.servers[server]) for requirement in self.requirements}

    def unmet(self) -> list[str]:
        checks = ((server, *check) for server in self.servers for check in self.checks(server).items())
        return [f"{server}: wanted {wanted}, got {shortfall}" for server, wanted, shortfall in checks if shortfall]

    def write(self, folder: Path) -> None:
        save_json(folder / "results.json", _as_json(self))
        atomic.write(folder / "junit.xml", _as_junit(self))
        atomic.write(folder / "report.html", _as_page(self, folder).encode(errors="replace"))


def describe(result: Result) -> str:
    verdict = result.verdict
    times = {"quiet after": verdict.quiet_ms, "answer after": verdict.answer_ms, "held for": verdict.held_ms or None}
    notes = [verdict.reason, *(f"{label} {ms:.0f} ms" for label, ms in times.items() if ms is not None)]
    return printable("; ".join(filter(None, [verdict.outcome.replace("_", " "), *notes])))


def _as_json(report: Report) -> dict[str, object]:
    servers = [
        {
            "server": server,
            "figures": {
                name: {**asdict(figure.estimate), "cases": figure.cases}
                for name, measure in MEASURES.items()
                if (figure := measure.of(results))
            },
            "requirements_met": {wanted: shortfall is None for wanted, shortfall in report.checks(server).items()},
            "cases": [{key: value for key, value in asdict(r).items() if key != "waveforms"} for r in results],
        }
        for server, results in report.servers.items()
    ]
    settings = asdict(report.settings)
    return {"format_version": FORMAT_VERSION, "benchmark": "barge-in", "settings": settings, "servers": servers}


def _as_junit(report: Report) -> bytes:
    faults = {"passed": None, "missed": "failure", "not_set_up": "error", "failed": "error"}
    root = ElementTree.Element("testsuites", name="barge-in")
    for server, results in report.servers.items():
        tests = [(str(r.kind), r.case, r.seconds, faults[r.verdict.outcome], describe(r)) for r in results]
        for wanted, shortfall in report.checks(server).items():
            tests.append(("requirements", wanted, 0.0, "failure" if shortfall else None, f"got {shortfall}"))
        counts = Counter(fault for *_, fault, _ in tests)
        totals = {"tests": str(len(tests)), "failures": str(counts["failure"]), "errors": str(counts["error"])}
        suite = ElementTree.SubElement(root, "testsuite", {"name": server, **totals})
        for group, name, seconds, fault, message in tests:
            attributes = {"classname": f"{server}.{group}", "name": printable(name), "time": f"{seconds:.2f}"}
            test = ElementTree.SubElement(suite, "testcase", attributes)
            if fault:
                ElementTree.SubElement(test, fault, message=message)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _as_page(report: Report, folder: Path) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"describe": describe, "outline": _outline}
    template = environment.from_string(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    kinds: dict[str, dict[str, list[tuple[Result, str | None]]]] = {}
    for server, results in report.servers.items():
        for result, audio in _with_audio(results, folder):
            kinds.setdefault(result.kind, {}).setdefault(server, []).append((result, audio))
    rows = rows_of([cells(results) for results in report.servers.values()])
    return template.render(report=report, rows=rows, caption=CAPTION, kinds=kinds, measures=MEASURES)


def _with_audio(results: list[Result], folder: Path) -> Iterator[tuple[Result, str | None]]:
    """Those that did not pass come first."""
    passes: Counter[str] = Counter()
    for result in sorted(results, key=lambda result: result.verdict.outcome == "passed"):
        passes[result.kind] += result.verdict.outcome == "passed"
        shown = result.audio and passes[result.kind] <= PASSES_WITH_AUDIO and (folder / result.audio).is_file()
        yield result, base64.b64encode((folder / str(result.audio)).read_bytes()).decode() if shown else None


def _outline(peaks: str) -> str:
    """An SVG path of one upright stroke a column, about the line y = 0."""
    return "".join(f"M{x} -{peak}V{peak}" for x, peak in enumerate(bytes.fromhex(peaks)) if peak > 12)
