"""Draws a benchmark's speed-ups."""

from pathlib import Path
from statistics import median

# For each case and peer, the speed-up in each round.
SpeedUps = dict[str, dict[str, list[float]]]


def draw(speed_ups: SpeedUps, title: str, path: Path) -> None:
    """A bar ends at the median, and its line spans the rounds."""
    import matplotlib
    from matplotlib.figure import Figure

    peers = list(next(iter(speed_ups.values())))
    height = 0.8 / len(peers)
    figure = Figure(figsize=(8, 1.2 + 0.42 * len(speed_ups)), layout="constrained")
    axes = figure.subplots()
    for place, peer in enumerate(peers):
        rounds = [case[peer] for case in speed_ups.values()]
        middles = [median(each) for each in rounds]
        spread = [[median(each) - min(each) for each in rounds], [max(each) - median(each) for each in rounds]]
        rows = [row - 0.4 + (place + 0.5) * height for row in range(len(rounds))]
        axes.barh(rows, middles, height, xerr=spread, label=f"over {peer}", error_kw={"linewidth": 0.8})
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(speed_ups)), list(speed_ups))
    axes.invert_yaxis()
    axes.set_xlabel("Frit's speed-up")
    figure.suptitle(title, fontsize=9)
    axes.legend()
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "frit"}):
        figure.savefig(path, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
