"""The forms that the benchmarks' reports share."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from mindpace import atomic
from mindpace.measures import Estimate

ABSENT = "-"
CAPTION = "Times in ms; 95% intervals in brackets."


def rows_of(columns: Sequence[dict[str, str]]) -> list[list[str]]:
    """Each label that any column has, with its cells."""
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[label, *(column.get(label, ABSENT) for column in columns)] for label in labels]


def side_by_side(servers: Sequence[str], columns: Sequence[dict[str, str]]) -> Table:
    """A column per server. Cells are `Text`, so nothing that a server sent is read as markup."""
    table = Table(box=box.SIMPLE_HEAD, caption=CAPTION)
    table.add_column("")
    for server in servers:
        table.add_column(Text(server), justify="right", overflow="fold")
    for row in rows_of(columns):
        table.add_row(*map(Text, row))
    return table


def as_ms(value: float) -> str:
    return "missed" if math.isinf(value) else f"{value:.0f}"


def ms_with_interval(estimate: Estimate) -> str:
    return f"{as_ms(estimate.value)} [{as_ms(estimate.low)}, {as_ms(estimate.high)}]"


def rate_with_interval(rate: Estimate, decimals: int = 0) -> str:
    return f"{rate.value:.{decimals}%} [{rate.low:.0%}, {rate.high:.0%}]"


def save_json(path: Path, report: object) -> None:
    # JSON has no infinity, so a percentile that falls on a missed turn becomes null.
    finite = json.loads(json.dumps(report), parse_constant=lambda _: None)
    atomic.write(path, f"{json.dumps(finite, indent=2)}\n".encode())
