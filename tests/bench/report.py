"""Takes interleaved samples, and prints their medians and ratios."""
import statistics


class Report:
    def __init__(self, stream):
        self.stream = stream

    def say(self, line):
        print(line, file=self.stream, flush=True)

    def compare(self, units, contestants, rounds):
        """Each contestant returns one figure for each unit. Returns {name: figures} for each."""
        results = {name: [] for name in contestants}
        order = list(contestants)
        for _ in range(rounds):
            for name in order:
                results[name].append(contestants[name]())
            order = order[1:] + order[:1]
        by_unit = [{} for _ in units]
        for name, figures in results.items():
            cells = []
            for unit, column, samples in zip(units, zip(*figures), by_unit):
                samples[name] = column
                cells.append(f"{_figure(statistics.median(column)):>8} {unit} "
                             f"({_figure(min(column))} to {_figure(max(column))})".ljust(40))
            self.say(f"  {name:<26}{''.join(cells)}".rstrip())
        return by_unit

    def ratio(self, what, samples, ours, theirs, **target):
        """Divides within each round, so that a change in the machine's speed cancels out."""
        self.judge(f"{what}: {ours} / {theirs}",
                   [one / other for one, other in zip(samples[ours], samples[theirs])], **target)

    def judge(self, what, figures, *, least=None, most=None):
        value, spread, verdict = statistics.median(figures), "", ""
        if len(figures) >= 4:
            low, _, high = statistics.quantiles(figures)
            spread = f"(middle half {low:.2f} to {high:.2f})"
        if least is not None:
            verdict = f"target at least {least}: {'met' if value >= least else 'MISSED'}"
        if most is not None:
            verdict = f"target at most {most}: {'met' if value <= most else 'MISSED'}"
        self.say(f"  > {what:<46}{value:7.3f}  {spread:<28}{verdict}".rstrip())


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
