"""What `stjscc reproduce` writes: results, margins, findings and the two figures."""

import csv
import io
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path

from ..figures import curves
from ..formats.atomic import write_bytes
from ..formats.versioned import write_json
from .figure import paper_figure
from .findings import Finding, check_findings
from .measure import Measured
from .published import learned_curves


@dataclass(frozen=True)
class Margin:
    """One of the paper's 60 points beside ours, which is None where there are no weights."""

    scheme: str
    nt: int
    nr: int
    ratio: float
    snr_db: float
    paper_psnr_db: float
    psnr_db: float | None
    psnr_stderr: float | None
    margin_db: float | None


def write_report(
    measured: Measured, out: Path, objection: str | None
) -> tuple[list[Margin], list[Finding]]:
    """Write every file, and return the margins and the findings. An objection voids these."""
    for kind, results in vars(measured).items():
        for setting, result in results.items():
            result.save(out / "results" / f"{kind}-{setting.slug}.json")

    margins = _margins(measured)
    table = io.StringIO()
    csv.writer(table).writerows([[f.name for f in fields(Margin)], *map(astuple, margins)])
    write_bytes(out / "margins.csv", table.getvalue().encode())

    findings = check_findings({setting: r.curve for setting, r in measured.learned.items()})
    if objection:
        findings = [Finding(finding.claim, None, objection) for finding in findings]
    write_json(out / "findings.json", {"format": 1, "findings": list(map(asdict, findings))})

    for number in (3, 4):
        figure = paper_figure(number, measured)
        for suffix in ("png", "pdf"):
            curves.save(figure, out / f"figure-{number}.{suffix}")
    return margins, findings


def _margins(measured: Measured) -> list[Margin]:
    margins = []
    for setting, curve in learned_curves().items():
        result = measured.learned.get(setting)
        points = {point.snr_db: point for point in result.points} if result else {}
        # The ratio is a decimal because spreadsheets read 1/8 as a date.
        where = (setting.code.name, setting.nt, setting.nr, float(setting.ratio))
        for snr, published in curve.items():
            p = points.get(snr)
            ours = (p.psnr_db, p.psnr_stderr, p.psnr_db - published) if p else (None, None, None)
            margins.append(Margin(*where, snr, published, *ours))
    return margins
