"""The output of `t5lite evaluate`, as a table or as JSON Lines."""

import json
from dataclasses import dataclass

from t5lite.evaluation.scores import ScoreEstimate


@dataclass(frozen=True)
class SystemResult:
    name: str
    bleu: ScoreEstimate
    chrf: ScoreEstimate


def format_json_lines(results: list[SystemResult]) -> str:
    """The keys are a released format, independent of the field names."""
    records = (
        {
            "system": result.name,
            "bleu": result.bleu.score,
            "bleu_ci": result.bleu.ci_half_width,
            "bleu_p": result.bleu.p_value,
            "chrf": result.chrf.score,
            "chrf_ci": result.chrf.ci_half_width,
            "chrf_p": result.chrf.p_value,
            "signature": result.bleu.signature,
            "chrf_signature": result.chrf.signature,
        }
        for result in results
    )
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records)


def format_table(results: list[SystemResult]) -> str:
    rows = [("system", " BLEU", " chrF")]
    rows += [(r.name, _format_estimate(r.bleu), _format_estimate(r.chrf)) for r in results]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    p_value_legend = "; p: paired bootstrap against the first system" if len(results) > 1 else ""
    lines += ["", f"±: 95% confidence interval{p_value_legend}"]
    lines += [f"BLEU: {results[0].bleu.signature}", f"chrF: {results[0].chrf.signature}"]
    return "\n".join(lines)


def _format_estimate(estimate: ScoreEstimate) -> str:
    p_value = "" if estimate.p_value is None else f" (p = {estimate.p_value:.3f})"
    return f"{estimate.score:5.1f} ± {estimate.ci_half_width:.1f}{p_value}"
