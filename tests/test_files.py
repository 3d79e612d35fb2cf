import bz2
import gzip
import lzma
import re

import numpy as np
import pandas as pd
import pytest
from helpers import write_stream
from sklearn.linear_model import LogisticRegression

from acap_jax import File, InputError
from acap_jax.core import logistic
from acap_jax.streams.reading import read_table


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_stream(tmp_path_factory.mktemp("stream") / "clean.csv")


def rows(change):
    return lambda text: "\n".join(change(n, line) for n, line in enumerate(text.splitlines()))


def as_arff(text):
    head = "% a comment\n@relation 'a b'\n"
    head += "@attribute a real\n@ATTRIBUTE 'b' numeric\n@attribute c real\n"
    head += "@attribute colour {red, 'dark blue'}\n@attribute class {up,down}\n\n@data\n% another\n"
    return head + text.split("\n", 1)[1].replace("dark blue", " 'dark blue'")


RESAVINGS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "title": lambda text: "Prices, 2020\n\n" + text,
    "padded title": lambda text: "Prices,,,,\n,,,,\n" + text,
    "blank rows": rows(lambda n, line: line + "\n\n,,,," * (n % 50 == 0)),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": rows(lambda n, line: '"' + line.replace(",", '","') + '"'),
    "no header": lambda text: text.split("\n", 1)[1],
    "R row names": rows(lambda n, line: f'"{n}",{line}' if n else line),
    "pandas index": rows(lambda n, line: f"{n - 1 if n else ''},{line}"),
    "trailing separators": rows(lambda n, line: line + ",,"),
    "label case": rows(lambda n, line: line.replace(",up", ",UP ") if n % 3 else line),
    "label first": rows(lambda n, line: ",".join(line.rsplit(",", 1)[::-1])),
    "typeset": rows(
        lambda n, line: line.replace("-", "\u2212").replace("red", "\uff52ed") if n % 2 else line
    ),
    "arff": as_arff,
}


def assert_same_stream(path, clean):
    for found, expected in zip(File(path=path).params(), File(path=clean).params(), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("resaving", RESAVINGS)
def test_a_resaved_file_gives_the_clean_files_stream(clean, tmp_path, resaving):
    (tmp_path / "saved.csv").write_bytes(RESAVINGS[resaving](clean.read_text()).encode())
    assert_same_stream(tmp_path / "saved.csv", clean)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(clean, tmp_path, suffix, module):
    path, packed = tmp_path / f"saved.csv.{suffix}", module.compress(clean.read_bytes())
    path.write_bytes(packed)
    assert_same_stream(path, clean)
    path.write_bytes(packed[:-200])
    with pytest.raises(InputError, match="file is whole"):
        read_table(path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,2,red,up", "line 6 has 4 fields"),
        ("1,2,3,4,red,up", "line 6 has 6 fields"),
        ("1,oops,3,red,up", "line 6, column 'b': 'oops' is not a plain number"),
        ('1,"1,234",3,red,up', "line 6, column 'b': '1,234' may have a decimal comma"),
        ("1,inf,3,red,up", "line 6, column 'b': 'inf' is not finite"),
        ("1,2,3,red,", "line 6 has no label"),
        ("1,2,3,red,sideways", "'sideways' on line 6 is so rare"),
    ],
)
def test_a_bad_row_is_named(clean, tmp_path, line, message):
    (tmp_path / "bad.csv").write_text(
        rows(lambda n, old: line if n == 5 else old)(clean.read_text())
    )
    with pytest.raises(InputError, match=re.escape(message)):
        File(path=tmp_path / "bad.csv").params()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": "clas"}, "did you mean class"),
        ({"context_columns": ["a", "class"]}, "is the label"),
        ({"positive": "left"}, "no label is 'left'"),
        ({"training_rows": 200}, "lower env.training_rows"),
    ],
)
def test_bad_settings_are_named(clean, settings, message):
    with pytest.raises(InputError, match=message):
        File(path=clean, **settings).params()


def test_blocks_contexts_and_pool(clean):
    stream = File(
        path=clean, classifiers=2, training_rows=200, boosting_rows=50, test_rows=300
    ).params()
    table = pd.read_csv(clean)
    up, numbers, test = (table["class"] == "up").to_numpy(), table[["a", "b", "c"]], slice(450, 750)
    scaled = ((numbers - numbers.min()) / (numbers.max() - numbers.min())).to_numpy()
    np.testing.assert_allclose(
        stream.context, np.column_stack([scaled[test, :2], up[449:749]]), atol=1e-7
    )
    standard = (numbers - numbers[:400].mean()) / numbers[:400].std(ddof=0)
    features = np.column_stack([standard, pd.get_dummies(table["colour"])]).astype(float)
    for k, block in enumerate([slice(0, 200), slice(200, 400)]):
        peer = LogisticRegression(C=1000, tol=1e-10, max_iter=10_000).fit(
            features[block], up[block]
        )
        np.testing.assert_array_equal(
            stream.correct[:, k], peer.predict(features[test]) == up[test]
        )


@pytest.mark.parametrize("noise", [0, 1])
def test_weights_agree_with_scikit_learn(noise):
    rng = np.random.default_rng(noise)
    features = rng.normal(size=(500, 4)) * [1, 10, 0.01, 1] + [0, 3, 5, 0]
    labels = features[:, 0] - features[:, 3] + noise * rng.normal(size=500) > 0.5
    peer = LogisticRegression(C=1000, tol=1e-12, solver="newton-cholesky").fit(features, labels)
    np.testing.assert_allclose(
        logistic.train_pool(features[None], labels[None])[0],
        [*peer.coef_[0], *peer.intercept_],
        rtol=1e-4,
        atol=1e-5,
    )


def test_a_block_with_one_class_predicts_it():
    features = np.random.default_rng(0).normal(size=(2, 50, 3))
    weights = logistic.train_pool(features, np.array([[0] * 50, [1] * 50]))
    assert ((logistic.margins(weights, 10 * features[0]) > 0) == [0, 1]).all()


@pytest.mark.parametrize(
    ("name", "shape", "text_columns"),
    [
        ("weather.numeric.arff", (14, 5), 3),
        ("credit-g.arff", (1000, 21), 14),
        ("labor.arff", (57, 17), 9),
        ("AirQuality_excel_bom.csv", (9357, 15), 2),
        ("occupancy_R_rownames.csv", (2665, 7), 1),
    ],
)
def test_files_as_real_tools_wrote_them(shared, name, shape, text_columns):
    table = read_table(shared / "formats" / name)
    assert table.shape == shape
    assert table.select_dtypes(exclude="number").shape[1] == text_columns


def test_electricity_has_the_papers_test_block(shared):
    stream = File(path=shared / "data" / "elecNormNew.arff.gz").params()
    assert len(stream.label) == 21_000
    assert round(100 * np.mean(stream.context[:, 2] != stream.label), 2) == 13.68


def test_ids_dates_and_constants_change_nothing_but_are_reported(clean, tmp_path, caplog):
    table = pd.read_csv(clean)
    marks = {
        "row": range(900),
        "customer_id": np.random.default_rng(0).permutation(900) * 7,
        "code": [f"x{n}" for n in range(900)],
        "day": [f"{1 + n // 90:02d}.03.2020" for n in range(900)],
    }
    pd.concat([pd.DataFrame(marks).assign(flat=3), table], axis=1).to_csv(
        tmp_path / "a.csv", index=False
    )
    found, expected = File(path=tmp_path / "a.csv").params(), File(path=clean).params()
    np.testing.assert_array_equal(found.context, expected.context)
    np.testing.assert_array_equal(found.predictions, expected.predictions)
    assert "left out as IDs or dates: row, customer_id, code, day" in caplog.text


def test_missing_text_and_constant_contexts(clean, tmp_path):
    table = pd.read_csv(clean).assign(flat=1.5)
    table.loc[500, "a"] = None
    table.to_csv(tmp_path / "a.csv", index=False)
    blocks = {"classifiers": 2, "training_rows": 250, "boosting_rows": 0, "test_rows": 400}
    stream = File(
        path=tmp_path / "a.csv", label="class", context_columns=["a", "colour", "flat"], **blocks
    ).params()
    a = table["a"]
    assert stream.features[0, 0] == 0
    assert stream.context[0, 0] == pytest.approx((a[:500].mean() - a.min()) / (a.max() - a.min()))
    np.testing.assert_array_equal(stream.context[:, 1], table["colour"][500:] == "red")
    assert not stream.context[:, 2].any()
