"""The examples that train networks."""

import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
RATES = ROOT.parent / "shared" / "data" / "DEXUSEU.csv"


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


@pytest.fixture(scope="module")
def volatility():
    return example("volatility")


def test_the_network_learns_a_plane():
    names = example("network")
    assert names["losses"][0] > 10 and names["losses"][-1] < 0.1 and names["unseen"] < 0.2


def test_the_forecast_finds_clustering_only_where_there_is_some(volatility):
    clustered = volatility["forecast"](volatility["simulated_prices"](), 10, 5, 60)
    assert clustered["network"] < 0.95 * clustered["training mean"]
    walk = np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, 3000)))
    unclustered = volatility["forecast"](walk, 10, 5, 60)
    assert unclustered["network"] > 0.98 * unclustered["training mean"]


@pytest.mark.skipif(not RATES.exists(), reason="the exchange rates are not here")
def test_the_forecast_takes_all_the_exchange_rates(volatility, capsys):
    prices = volatility["read_prices"](RATES)
    errors = volatility["forecast"](prices, 5, 1, 20)
    assert "6,931 prices: 5,540 days to train on" in capsys.readouterr().out
    y = np.diff(np.log(prices))[5:] ** 2
    assert errors["training mean"] == pytest.approx(np.mean((y[5540:] / y[:5540].mean() - 1) ** 2))


@pytest.fixture
def read(volatility, tmp_path):
    def run(text, *options):
        (tmp_path / "prices.csv").write_bytes(text.encode())
        return volatility["read_prices"](tmp_path / "prices.csv", *options).tolist()

    return run


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n2.5\n2\n",
        "\ufeffDate,Rate\r\n2020-01-02,.\r\n2020-01-03,1.5\r\n\r\n2020-01-06,2.5\r\n2020-01-07,2",
        "Rates, daily\n\nDatum;Kurs\n30.01.2020;1,5\n31.01.2020;2,5\n03.02.2020;2\n",
        'Date,Price,Note\n"Jan 7, 2020",2,\n"Jan 6, 2020",2.5,high\n"Jan 3, 2020","$1.5",\n',
        "price\tdate\n1.5\t1/9/2020\n2.5\t1/10/2020\n2\t2/3/2020\n",
        "day,price\n43835,2\n43834,2.5\n43833,1.5\n",
    ],
)
def test_prices_as_people_save_them(read, text):
    assert read(text) == [1.5, 2.5, 2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("date,open,close\n2020-01-02,1,2\n", "--column"),
        ("date,p\n2020-01-02,1\n2020-01-03,-1\n", "line 3"),
        ("date,p\n2020-01-02,1\n2020-01-03,1,5\n", "line 3 has 3 fields"),
        ("date,p\n2020-01-02,1\n2020-01-02,2\n", "same date"),
        ("date;p\n2020-01-02;987\n2020-01-03;1.012\n", "thousands"),
        ("date,p\n02/03/2020,1\n01/02/2020,2\n03/01/2020,3\n02/04/2020,4\n", "--date-format"),
        ("", "no line"),
    ],
)
def test_unclear_files_are_refused(read, text, words):
    with pytest.raises(ValueError, match=words):
        read(text)


def test_a_column_and_a_date_format_can_be_chosen(read):
    text = "date,open,close\n02/03/2020,1,2\n01/02/2020,3,4\n03/01/2020,5,6\n"
    assert read(text, "close", "%d/%m/%Y") == [6, 4, 2]


@pytest.mark.slow
def test_a_learned_material_gives_the_reference_reaction():
    names = example("learned_material")
    learned, reference = names["forces"]
    assert names["stress_error"] < 0.005
    assert np.linalg.norm(learned - reference) < 0.005 * np.linalg.norm(reference)
