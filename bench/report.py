"""Results as Markdown tables."""

from statistics import median


def ratio(above, below):
    """The median of the ratios within each round."""
    return median(one / other for one, other in zip(above, below, strict=True))


def table(title, head, rows):
    print(f"\n### {title}\n")
    for row in (head, ["---"] * len(head), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def targets(title, rows):
    """Each row is what was measured, the figure, the target, and whether it is met."""
    table(title, ["", "Measured", "Target", "Met"], [[*row, "yes" if met else "**no**"] for *row, met in rows])


def duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def mebibytes(size):
    return f"{size / (1 << 20):.0f} MiB"
