"""R1 to R4. Downloads are replaced by stand-ins in the shape that scikit-learn gives."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.utils import Bunch

from acap_jax import ACAP, R1, R2, R3, R4, InputError, PreviousLabel, WeightedMajority, run
from acap_jax.streams.reading import read_table


@pytest.mark.parametrize(("env", "error"), [(R1, 0.17), (R2, 13.68), (R3, 3.38), (R4, 31.94)])
@pytest.mark.slow
def test_previous_label_exactly(shared, env, error):
    found = run(PreviousLabel(), env(data_dir=shared / "data"), seeds=1)
    assert found["error"].item() * 100 == pytest.approx(error, abs=0.00501)


@pytest.mark.slow
def test_constant_classifiers_and_the_ridge_on_electricity(shared):
    """The values are a guide from a separate simulator, good to about half a point."""
    folder = shared / "data"
    constant = run(ACAP(), R2(data_dir=folder, arms="classes"), seeds=8)
    assert constant["error"].mean() * 100 == pytest.approx(16.9, abs=0.5)
    votes = run(WeightedMajority(), R2(data_dir=folder), {"env.ridge": [0.001, 1, 100]}, seeds=1)
    np.testing.assert_allclose(votes["error"][:, 0] * 100, [11.5, 13.4, 23.6], atol=0.06)


def stand_in(monkeypatch, fetcher, frame):
    def fetch(as_frame, **options):
        assert as_frame
        assert not options.get("shuffle")
        return Bunch(data=frame.iloc[:, :-1], target=frame.iloc[:, -1])

    monkeypatch.setattr(datasets, fetcher, fetch)


@pytest.fixture
def electricity(shared):
    table = read_table(shared / "data" / "elecNormNew.arff.gz").cells.reset_index(drop=True)
    return table.astype({"day": "category", "class": "category"})


def assert_same_stream(env, shared, folder):
    for fetched, filed in zip(
        env(data_dir=folder).params(), env(data_dir=shared / "data").params(), strict=True
    ):
        np.testing.assert_array_equal(fetched, filed)


def test_a_download_with_categories_gives_the_files_stream(
    shared, tmp_path, monkeypatch, electricity
):
    stand_in(monkeypatch, "fetch_openml", electricity)
    assert_same_stream(R2, shared, tmp_path)


@pytest.mark.slow
def test_a_download_with_bytes_gives_the_files_stream(shared, tmp_path, monkeypatch):
    frame = pd.read_csv(shared / "data" / "kddcup.data_10_percent.gz", header=None).astype(object)
    for column in (1, 2, 3, 41):
        frame[column] = frame[column].map(str.encode)
    stand_in(monkeypatch, "fetch_kddcup99", frame)
    assert_same_stream(R1, shared, tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda t: t[::-1], "in their order"), (lambda t: t[:-1], "45,311 rows, not 45,312")],
)
def test_a_download_is_checked(tmp_path, monkeypatch, electricity, change, message):
    stand_in(monkeypatch, "fetch_openml", change(electricity))
    with pytest.raises(InputError, match=message):
        R2(data_dir=tmp_path).params()


def test_a_table_prints_the_columns_that_it_can(acap, capsys, monkeypatch, tmp_path):
    def offline(**_):
        raise OSError("no network")

    monkeypatch.setattr(datasets, "fetch_covtype", offline)
    (tmp_path / "part.yaml").write_text(
        "defaults: [config, _self_]\nstudy: table2\ncases:\n  AM: [policy=majority, 'env=r3,r4,s1']"
    )
    acap("-cd . -cn part seeds=2")
    printed = capsys.readouterr()
    assert "put covtype.csv.xz" in printed.err
    assert (
        "put pakdd2009.csv.gz (data/PAKDD/Modeling_Data.csv of github.com/luishpmendes/DDD; "
        f"compressed or not) in {tmp_path}" in printed.err
    )
    assert set(pd.read_csv("out/table2.csv")["data"]) == {"S1"}
