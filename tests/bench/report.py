"""Takes interleaved samples, and prints their medians and ratios."""
import statistics


class Report:
    def __init__(self, stream):
        self.stream = stream

    def say(self, line):
        print(line, file=self.stream, flush=True)

    def compare(self, units, contestants, rounds):
        """Each contestant returns one figure for each unit. Returns their medians, by unit."""
        samples = {name: [] for name in contestants}
        order = list(contestants)
        for _ in range(rounds):
            for name in order:
                samples[name].append(contestants[name]())
            order = order[1:] + order[:1]
        medians = [{} for _ in units]
        for name, figures in samples.items():
            cells = []
            for unit, column, by_name in zip(units, zip(*figures), medians):
                by_name[name] = statistics.median(column)
                cells.append(f"{_figure(by_name[name]):>8} {unit} "
                             f"({_figure(min(column))} to {_figure(max(column))})".ljust(40))
            self.say(f"  {name:<26}{''.join(cells)}".rstrip())
        return medians

    def ratio(self, what, value, *, least=None, most=None):
        verdict = ""
        if least is not None:
            verdict = f"target at least {least}: {'met' if value >= least else 'MISSED'}"
        if most is not None:
            verdict = f"target at most {most}: {'met' if value <= most else 'MISSED'}"
        self.say(f"  > {what:<40}{value:8.2f}   {verdict}".rstrip())


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
