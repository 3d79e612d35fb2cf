import bz2
import gzip
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import write_stream
from scipy import stats
from sklearn.linear_model import LogisticRegression

from acap_jax import UCB1, File, InputError, Predictions, run
from acap_jax.core import logistic
from acap_jax.streams.columns import is_text
from acap_jax.streams.reading import read_table


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_stream(tmp_path_factory.mktemp("stream") / "clean.csv")


def rows(change):
    return lambda text: "\n".join(change(n, line) for n, line in enumerate(text.splitlines()))


def as_arff(text):
    head = "% a comment\n@relation 'a b'\n"
    head += "@attribute a real\n@ATTRIBUTE 'b' numeric\n@attribute c real\n"
    head += "@attribute colour {'dark blue', red}\n@attribute class {down,up}\n\n@data\n% another\n"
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
    "arff with comments": lambda text: as_arff(text).replace(",up\n", ",up % it's 'checked'\n"),
    "arff with both quotes": lambda text: as_arff(text).replace(",red,", ',"red",'),
    "arff with tabs": lambda text: as_arff(text.replace(",", "\t")),
    "header with a last comma": rows(lambda n, line: line + "," * (n == 0)),
    "rows with a last comma": rows(lambda n, line: line + "," * (n > 0)),
    "lines that end in semicolons": rows(lambda n, line: line + ";"),
    "rows that end in semicolons": rows(lambda n, line: line + ";" * (n > 0)),
    "NumPy's header": lambda text: "# made today\n# " + RESAVINGS["label first"](text),
    "Unix time": rows(lambda n, line: f"{1_700_000_000 + n**2 // 2000 if n else 'when'},{line}"),
    "countdown": rows(lambda n, line: f"{(900 - n) / 4 if n else 'left'},{line}"),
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
        ("1,2,3,red,uP", "'uP' and 'up' may be one class or not"),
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


@pytest.mark.parametrize(("settings", "ridge"), [({}, 1), ({"ridge": 30}, 30)])
def test_blocks_contexts_and_pool(clean, settings, ridge):
    stream = File(
        path=clean, classifiers=2, training_rows=200, boosting_rows=50, test_rows=300, **settings
    ).params()
    table = pd.read_csv(clean)
    up, numbers, test = (table["class"] == "up").to_numpy(), table[["a", "b", "c"]], slice(450, 750)
    scaled = numbers.apply(lambda x: stats.percentileofscore(x[:450], x, "mean") / 100).to_numpy()
    np.testing.assert_allclose(
        stream.context, np.column_stack([scaled[test, :2], up[449:749]]), atol=1e-7
    )
    standard = (numbers - numbers[:400].mean()) / numbers[:400].std(ddof=0)
    features = np.column_stack([standard, pd.get_dummies(table["colour"])]).astype(float)
    for k, block in enumerate([slice(0, 200), slice(200, 400)]):
        peer = LogisticRegression(C=1 / ridge, tol=1e-10, max_iter=10_000).fit(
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
    assert table.cells.shape == shape
    assert sum(is_text(table[name]) for name in table.names) == text_columns


def test_electricity_has_the_papers_test_block(shared):
    env = File(path=shared / "data" / "elecNormNew.arff.gz", ridge=0.001)
    assert "6 of the 8 classifiers" in env.describe()
    assert "contexts: day, period, previous_label" in env.describe()  # the date is a clock
    stream = env.params()
    assert len(stream.label) == 21_000
    assert round(100 * np.mean(stream.context[:, 2] != stream.label), 2) == 13.68


def test_ids_dates_and_constants_change_nothing_but_are_reported(clean, tmp_path):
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
    assert (
        "left out as IDs or dates: row, customer_id, code, day"
        in File(path=tmp_path / "a.csv").describe()
    )


def test_missing_text_and_constant_contexts(clean, tmp_path):
    table = pd.read_csv(clean).assign(flat=1.5)
    table.loc[500, "a"] = None
    table.to_csv(tmp_path / "a.csv", index=False)
    blocks = {"classifiers": 2, "training_rows": 250, "boosting_rows": 0, "test_rows": 400}
    stream = File(
        path=tmp_path / "a.csv", label="class", context_columns=["a", "colour", "flat"], **blocks
    ).params()
    assert stream.features[0, 0] == 0
    assert stream.context[0, 0] == 0.5
    np.testing.assert_array_equal(stream.context[:, 1] > 0.5, table["colour"][500:] == "red")
    assert (stream.context[:, 2] == 0.5).all()


def test_a_zip_of_one_table(clean, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.write(clean, "data/clean.csv")
        archive.writestr("__MACOSX/data/._clean.csv", "resource fork")
        archive.writestr("README.txt", "About")
    assert_same_stream(path, clean)
    with zipfile.ZipFile(path, "a") as archive:
        archive.write(clean, "other.csv")
    with pytest.raises(InputError, match=r"holds data/clean\.csv, other\.csv"):
        File(path=path).params()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_never_guessed(clean, tmp_path, encoding):
    (path := tmp_path / "a.csv").write_text(clean.read_text().replace("a,", "°C,", 1), encoding)
    with pytest.raises(InputError, match=f"env.encoding={encoding}"):
        File(path=path).params()
    assert "contexts: °C, b" in File(path=path, encoding=encoding).describe()


def test_parquet(clean, tmp_path):
    path = tmp_path / "a.parquet"
    try:
        pd.read_csv(clean).to_parquet(path)
    except ImportError:
        path.write_bytes(b"PAR1")
        with pytest.raises(InputError, match="pip install pyarrow"):
            File(path=path).params()
    else:
        assert_same_stream(path, clean)


ARFF = "@relation r\n@attribute a real\n@attribute class {x,y}\n@data\n1,x\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xlsx", "PK", "an Excel workbook"),
        ("a.txt", "+1 1:0.5 3:1\n-1 2:0.25\n", "LIBSVM"),
        ("a.arff", ARFF.removesuffix("1,x\n"), "found no rows"),
        ("a.arff", ARFF + "{0 2, 1 y}", "line 6 is sparse ARFF"),
        ("a.arff", ARFF + "2,y,{0.5}", "line 6 is weighted ARFF"),
        ("a.arff", ARFF.replace("real", "relational"), "line 2: an attribute of type 'relational'"),
        ("a.arff", ARFF + "2,X\n" * 99, "line 6, column 'class': 'X' is not declared"),
        ("a.arff", ARFF + "many,y\n" * 99, "line 6, column 'a': 'many' is not a plain number"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        File(path=tmp_path / name).params()


def test_arff_values_are_as_declared(tmp_path):
    declared = ["hid", "hId", "NA", "None", "1.0", "1", "a, b", "it's 5%", "unused"]
    cells = ["hid", "hId", "NA", "None", "1.0", "1", '"a, b"', r"'it\'s 5%'", "unused"]
    head = f"@relation r\n@attribute 'a b' {{{', '.join(cells)}}} % {{odd}}\n"
    head += "@attribute n real\n@data\n"
    (tmp_path / "a.arff").write_text(head + "".join(f"{c} ,1\n" for c in [*cells[-2::-1], "?"]))
    column = read_table(tmp_path / "a.arff")["a b"]
    assert column.cat.categories.tolist() == declared
    assert column.cat.codes.tolist() == [7, 6, 5, 4, 3, 2, 1, 0, -1]


def test_declared_classes_keep_their_order_and_case(clean):
    table = pd.read_csv(clean)
    codes = (table["class"] == "up") + (table["c"] > 1).astype(int)
    names = ["hid", "hId", "HID", "absent"]
    as_text = table.assign(**{"class": np.array(names)[codes]})
    categorical = table.assign(**{"class": pd.Categorical.from_codes(codes, names)})
    for env in (File(path=as_text, classes=names), File(path=categorical)):
        assert env.problem(1).classes == 4
        np.testing.assert_array_equal(env.params().label, codes[470:887])
    with pytest.raises(InputError, match=r"row \d+, column 'class': 'HID' is not in env.classes"):
        File(path=as_text, classes=names[:2]).params()


def test_a_word_among_numbers_is_missing_or_refused(clean):
    table = pd.read_csv(clean)
    gaps = table.assign(a=table["a"].where(table.index % 4 == 0))
    assert_same_stream(gaps.astype(object).fillna("None"), gaps)
    with pytest.raises(InputError, match="row 1, column 'a': 'unknown' is not a plain number"):
        File(path=gaps.astype(object).fillna("unknown")).params()
    assert_same_stream(table.replace("red", "none"), table)


def test_an_ignored_column_may_hold_anything(clean):
    table = pd.read_csv(clean)
    odd = table.assign(ticket=["AB 1", *range(899)], lists=[[1]] * 900)
    found = File(path=odd, label="class", ignore_columns=["ticket", "lists"]).params()
    np.testing.assert_array_equal(found.predictions, File(path=clean).params().predictions)


def test_a_dataframe_serves_as_its_file_and_is_known_by_its_content(clean):
    table = pd.read_csv(clean)
    dated = table.convert_dtypes().set_index(table.index[::-1])
    dated.insert(0, "when", pd.date_range("2020-01-01", periods=900, freq="h"))
    assert_same_stream(dated, clean)
    before = File(path=table)
    table.loc[600:, "a"] *= -1
    errors = run(UCB1(), [File(path=clean), before, File(path=table)], seeds=1, engine="scan")
    assert errors["error"][0] == errors["error"][1] != errors["error"][2]


def test_predictions_may_be_absent_or_booleans(tmp_path):
    (tmp_path / "a.csv").write_text("x,m1,m2,y\n1,,True,1\n2,None,False,0\n3,1.0,True,0\n")
    stream = Predictions(path=tmp_path / "a.csv", prediction_columns=["m1", "m2"]).params()
    assert stream.predictions.tolist() == [[-1, 1], [-1, 0], [1, 1]]
    assert stream.correct.tolist() == [[False, True], [False, True], [False, False]]


def test_the_account_says_what_was_read(clean, caplog):
    table = pd.read_csv(clean)
    table.loc[5, "class"] = "upp"
    table.insert(0, "age", np.arange(900) // 9 + np.sin(np.arange(900)))
    env = File(path=table)
    caplog.set_level("INFO", "acap_jax")
    File.prepare([env, env])
    errors, up = 1 - env.params().correct.mean(axis=0), np.mean(table["class"][470:887] == "up")
    for line in (
        "rows: 8 x 39 to train, 158 to boost, 417 in the stream, 13 unused",
        f"label: class, with 3 classes; in the stream, down {1 - up:.1%}, up {up:.1%}",
        "contexts: a, b, previous_label",
        f"they err {errors.min():.1%} to {errors.max():.1%}",
        f"and always guessing up errs {1 - up:.1%}",
        "they run out of their early range: age",
        "'upp' (1 in all, first on row 5; like 'up')",
    ):
        assert caplog.text.count(line) == 1, line


@pytest.mark.parametrize(
    ("change", "message", "remedy"),
    [
        (lambda t: t.sort_values("class"), "sorted by class.*env.split_seed=0", {"split_seed": 0}),
        (
            lambda t: t.assign(**{"class": t["class"].where(t.index < 500, t["class"] + "per")}),
            "never trained on .downper, upper",
            {"split_seed": 1},
        ),
        (
            lambda t: t.assign(rose=t["class"] == "up"),
            r"'rose' gives the label 'class' away.*env.ignore_columns=\[rose\]",
            {"ignore_columns": ["rose"]},
        ),
        (lambda t: t, "all 8 classifiers give the same answer.*lower env.ridge", {"ridge": 0.1}),
    ],
)
def test_an_experiment_that_means_nothing_is_refused_and_the_remedy_works(
    clean, change, message, remedy
):
    table = change(pd.read_csv(clean))
    if "ridge" in remedy:
        table["class"] = table["a"] + table["b"] > 1.5
    with pytest.raises(InputError, match=message):
        File(path=table, ridge=1e6).params()
    assert File(path=table, **remedy).params().correct.mean() > 0.3


def test_labels_may_mix_numbers_and_words(clean):
    table = pd.read_csv(clean)
    grades = np.array(["1", "2", "3", "top"])[np.digitize(table["a"] + table["b"], [-1, 0, 1])]
    assert File(path=table.assign(**{"class": grades})).problem(1).classes == 4
    table["class"] = np.where(grades == "top", "None", grades)
    with pytest.raises(InputError, match="has no label"):
        File(path=table).params()
    assert File(path=table, classes=["None", 1, 2, 3]).problem(1).classes == 4


CASES = {
    "case_classes.arff": ({}, "with 3 classes"),
    "rare_declared.arff": ({}, "with 4 classes"),
    "trailing_comment.arff": ({}, "with 2 classes"),
    "mostly_none.csv": ({}, "contexts: dose, a"),
    "savetxt_header_label_first.csv": ({}, "label: class"),
    "mixed_code_column.csv": ({"ignore_columns": ["ticket"]}, "contexts: a, b"),
    "header_trailing_comma.csv": ({}, "label: class"),
    "line_end_semicolon.csv": ({}, "label: class,"),
    "epoch_time.csv": ({}, "left out as IDs or dates: time"),
    "clean.csv.zip": ({}, "label: class"),
    "cp1252.csv": ({"encoding": "cp1252"}, "Temp °C"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_files_that_the_first_release_misread(shared, name):
    settings, said = CASES[name]
    assert said in File(path=shared / "cases" / name, **settings).describe()
