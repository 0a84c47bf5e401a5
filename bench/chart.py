"""A bar chart as SVG."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

from report import figure

COLOURS = ["#0b6e75", "#5fb3b8", "#6b7280", "#b4b9c2"]
WIDTH, LABELS, LONGEST, BAR, TOP = 760, 210, 490, 14, 66


def bars(groups: Mapping[str, str], series: Mapping[str, Mapping[str, float]]) -> str:
    """A group of bars for each key of `groups`, each group on a scale of its own."""
    title = "Milliseconds a job; shorter is faster. Each workload has its own scale."
    step = (len(series) + 1) * BAR
    height = TOP + step * len(groups)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#1f2937">',
        f'<title>{title}</title><rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="12" y="22" font-weight="bold">{title}</text>',
    ]
    coloured = list(zip(series.items(), COLOURS, strict=False))
    for index, ((name, _), colour) in enumerate(coloured):
        x = 12 + index * 180
        parts.append(f'<rect x="{x}" y="35" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{x + 18}" y="45">{escape(name)}</text>')
    for row, (key, label) in enumerate(groups.items()):
        top, most = TOP + row * step, max(values[key] for values in series.values())
        parts.append(f'<text x="12" y="{top + step // 2 - 4}">{escape(label)}</text>')
        for index, ((_, values), colour) in enumerate(coloured):
            y, length = top + index * BAR, round(values[key] / most * LONGEST)
            size = f'width="{length}" height="{BAR - 2}"'
            parts.append(f'<rect x="{LABELS}" y="{y}" {size} fill="{colour}"/>')
            parts.append(
                f'<text x="{LABELS + length + 5}" y="{y + 10}">{figure(values[key])}</text>'
            )
    return "\n".join([*parts, "</svg>\n"])
