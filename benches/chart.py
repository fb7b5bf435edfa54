"""Ratios, and a chart of how far each is from its goal."""

import math
from dataclasses import dataclass

WIDTH, ROW, GOAL_X, PER_DOUBLING = 800, 26, 370, 90


@dataclass
class Ratio:
    key: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def goal(self) -> str:
        return f"at least {self.at_least}" if self.at_least else f"at most {self.at_most}" if self.at_most else ""

    @property
    def margin(self) -> float | None:
        """How many times better than its goal it is."""
        return self.value / self.at_least if self.at_least else self.at_most / self.value if self.at_most else None


def draw(ratios: list[Ratio]) -> str:
    """An SVG with a bar for each ratio that has a goal, on a logarithmic scale."""
    rows = [(it, it.margin) for it in ratios if it.margin]
    bottom = 40 + ROW * len(rows)
    parts = ['<rect width="100%" height="100%" fill="white"/>', '<text x="10" y="22">Times better than the goal</text>']
    for doublings in range(-1, 4):
        x, colour = GOAL_X + doublings * PER_DOUBLING, "#ddd" if doublings else "black"
        label = f"{2**doublings}×" if doublings else "goal"
        parts.append(f'<path d="M{x} 34V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{label}</text>')
    for row, (it, margin) in enumerate(rows):
        y, length = 40 + ROW * row, round(min(max(math.log2(margin), -1.5), 3) * PER_DOUBLING)
        colour = "#2a7ab0" if margin >= 1 else "#c8502a"
        parts.append(f'<text x="10" y="{y + 14}">{it.key}</text>')
        parts.append(f'<path d="M{GOAL_X} {y + 9}h{length}" stroke="{colour}" stroke-width="16"/>')
        parts.append(f'<text x="{WIDTH - 10}" y="{y + 14}" text-anchor="end">{it.value:.3g} ({it.goal})</text>')
    size = f'width="{WIDTH}" height="{bottom + 26}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *parts, "</svg>\n"])
