"""Forecast the variance of daily returns with a small network, and compare it with simple rules.

The network learns from the first 80% of the days, and is judged on the rest.
"""

import argparse
import csv
import itertools
import re
import sys
import time
from datetime import datetime

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fado import var

MISSING = {"", ".", "na", "n/a", "#n/a", "nan", "nd", "null"}  # as on holidays
is_number = re.compile(r"[$€£]?[\d.,' ]*\d(?:[eE][+-]?\d+)?").fullmatch
DATE_FORMATS = ["%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%Y%m%d"]
DATE_FORMATS += ["%d-%b-%Y", "%d-%b-%y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y"]


def simulated_prices(days=7000):
    """GARCH(1, 1), in which large moves follow large moves."""
    returns, variance = [], 4e-5
    for shock in np.random.default_rng(0).standard_normal(days):
        returns.append(variance**0.5 * shock)
        variance = 2e-6 + 0.1 * returns[-1] ** 2 + 0.85 * variance
    return np.exp(np.cumsum(returns))


def read_table(path):
    """The names of the columns, and the rows with their line numbers."""
    with open(path, encoding="utf-8-sig", newline="") as file:
        lines = file.readlines()
    separator = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    rows = [(line, row) for line, row in rows if any(row) and not row[0].startswith("#")]
    first = next((i for i, (_, row) in enumerate(rows) if any(map(is_number, row))), len(rows))
    if first == len(rows):
        raise ValueError("no line holds a price")
    while first and re.match(r"\d", rows[first - 1][1][0]):  # dates without a price
        first -= 1
    header = rows[first - 1][1] if first else [""] * len(rows[0][1])
    return [name.lower() for name in header], rows[first:]


def in_date_order(cells, lines, date_format):
    """The order of the rows, oldest first. Day and month may be ambiguous where it is not."""
    if not date_format and all(re.fullmatch(r"\d{1,6}", cell) for cell in cells):
        steps = np.sign(np.diff([*map(int, cells)]))  # a spreadsheet's count of days
        if abs(steps.sum()) == len(steps):
            return np.argsort([*map(int, cells)])
    orders, failed = [], 0
    plain = [re.sub(r"[/., ]+", "-", re.sub(r"[T ]\d+:.*", "", cell)) for cell in cells]
    for form in [date_format] if date_format else DATE_FORMATS:
        dates = []
        try:
            for cell in cells if date_format else plain:
                dates.append(datetime.strptime(cell, form))
        except ValueError:
            failed = max(failed, len(dates))
            continue
        order = sorted(range(len(dates)), key=dates.__getitem__)
        for i, j in itertools.pairwise(order):
            if dates[i] == dates[j]:
                raise ValueError(f"lines {lines[i]} and {lines[j]} have the same date, {cells[j]}")
        if order in (sorted(order), sorted(order, reverse=True)):
            return order
        orders.append(order)
    if not orders:
        raise ValueError(f"line {lines[failed]}: {cells[failed]!r} is no date; see --date-format")
    if any(order != orders[0] for order in orders):
        raise ValueError(
            "the rows are not in order, and day and month are unclear; see --date-format"
        )
    return orders[0]


def read_prices(path, column=None, date_format=None):
    """One column of a CSV file, oldest first if another column has dates."""
    names, rows = read_table(path)
    having = lambda test: [
        i for i in range(len(names)) if any(i < len(row) and test(row[i]) for _, row in rows)
    ]
    filled = having(bool)
    dated = [i for i in filled if "date" in names[i]] or (filled[:1] if len(filled) > 1 else [])
    numeric = [i for i in having(is_number) if i not in dated]
    choices = [i for i in numeric if column in (None, names[i])]
    if len(choices) != 1:
        raise ValueError(f"choose the prices with --column, from {[names[i] for i in numeric]}")
    prices, days, lines = [], [], []
    for line, row in rows:
        if any(row[len(names) :]) or len(row) <= max(choices + dated[:1]):
            raise ValueError(f"line {line} has {len(row)} fields, where {len(names)} are expected")
        text = row[choices[0]]
        if text.lower() in MISSING:
            continue
        try:
            price = float(text.strip("$€£ ").replace(",", "."))
        except ValueError:
            price = np.nan
        if not 0 < price < np.inf:
            raise ValueError(f"line {line}: {text!r} is not a positive price such as 1234.5")
        if prices and not 0.01 < price / prices[-1] < 100:
            raise ValueError(
                f"line {line}: the price leaps from {prices[-1]:g} to {price:g}; "
                "remove any row of totals, and any separators of thousands"
            )
        prices.append(price)
        days += [row[i] for i in dated[:1]]
        lines.append(line)
    if len(prices) < len(rows):
        print(f"rows skipped for having no price: {len(rows) - len(prices)}")
    return np.array(prices)[in_date_order(days, lines, date_format) if days else ...]


def train(x, y, epochs, hidden=6):
    """A network fitted by Adam on all the rows at once, and its loss at each epoch."""
    rng = np.random.default_rng(0)
    W1, b1 = (
        var(rng.normal(0, 0.3 / x.shape[1] ** 0.5, (x.shape[1], hidden))),
        var(np.zeros(hidden)),
    )
    W2, b2 = var(rng.normal(0, 0.1, hidden)), var(0.0)
    network = lambda x: np.exp(np.tanh(x @ W1 + b1) @ W2 + b2)  # a variance is positive
    loss, losses = var(np.mean((network(x) - y) ** 2)), []
    objective = loss + 0.01 * (np.sum(W1 * W1) + np.sum(W2 * W2))
    moments = dict.fromkeys((W1, b1, W2, b2), (0.0, 0.0))
    for epoch in range(1, epochs + 1):
        objective.backward()
        losses.append(loss())
        for weight, (mean, square) in moments.items():
            mean, square = 0.9 * mean + 0.1 * weight.grad, 0.99 * square + 0.01 * weight.grad**2
            size = np.sqrt(square / (1 - 0.99**epoch)) + 1e-12
            weight.set(weight() - 0.01 * mean / (1 - 0.9**epoch) / size)
            weight.zero_grad()
            moments[weight] = mean, square
    return lambda x: network(x)(), losses


def forecast(prices, lags, window, epochs, train_size=None):
    """Prints a report, and returns each method's mean squared error on the test days."""
    squares = np.diff(np.log(prices)) ** 2
    count = len(squares) - lags - window + 1
    split = int(0.8 * count)
    end = split - (window - 1)  # so that no training target reaches into the test days
    if min(end, count - split) < 10:
        raise ValueError(f"{len(prices)} prices are too few for {lags} lags and window {window}")
    spans = sliding_window_view(squares, lags + window)
    x, y = np.sqrt(spans[:, :lags]), spans[:, lags:].mean(1)
    past, future = slice(max(end - (train_size or end), 0), end), slice(split, None)
    if not (x[past].std() > 0 and y[past].any()):
        raise ValueError("the prices do not move")
    x, y = (x - x[past].mean()) / x[past].std(), y / y[past].mean()

    network, losses = train(x[past], y[past], epochs)
    design = np.column_stack([x, np.ones(count)])
    line = design[future] @ np.linalg.lstsq(design[past], y[past])[0]
    forecasts = {"training mean": 1.0, "least squares": line, "network": network(x[future])}
    errors = {name: (guess - y[future]) ** 2 for name, guess in forecasts.items()}

    print(f"{len(prices):,} prices: {len(y[past]):,} days to train on, {count - split:,} to test")
    print(f"training loss: {losses[0]:.4f} at first, {losses[-1]:.4f} after {epochs} epochs")
    baseline = errors["training mean"]
    for name, error in errors.items():
        # Errors come in clusters, so the spread is taken between long blocks of days.
        gains = [part.mean() / baseline.mean() for part in np.array_split(baseline - error, 10)]
        gain, doubt = 1 - error.mean() / baseline.mean(), np.std(gains, ddof=1) / 10**0.5
        verdict = f", {abs(gain):.1%} {'better' if gain > 0 else 'worse'} than the mean"
        verdict += f" (standard error {doubt:.1%})"
        print(f"test error of the {name}: {error.mean():.4f}{verdict * (error is not baseline)}")
    return {name: error.mean() for name, error in errors.items()}


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", nargs="?", help="a UTF-8 CSV file of dates and prices; by default, a simulation")
    add("--column", type=str.lower, help="the prices' column, where there are several")
    add("--date-format", help="as for strptime, such as %%d/%%m/%%Y")
    add("--lags", type=positive, default=5, help="past days that a forecast sees (5)")
    add("--window", type=positive, default=1, help="days ahead that it averages over (1)")
    add("--epochs", type=positive, default=150, help="steps of training (150)")
    add("--train-size", type=positive, help="train on only this many recent days")
    options = parser.parse_args()
    start = time.perf_counter()
    try:
        given = options.file, options.column, options.date_format
        prices = read_prices(*given) if options.file else simulated_prices()
        forecast(prices, options.lags, options.window, options.epochs, options.train_size)
    except UnicodeDecodeError:
        sys.exit(f"{options.file} is not UTF-8 text; save it as CSV in UTF-8")
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"{options.file or 'the simulation'}: {error}")
    print(f"{time.perf_counter() - start:.2f} seconds", file=sys.stderr)


if __name__ == "__main__":
    main()
