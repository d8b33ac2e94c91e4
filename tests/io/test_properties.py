"""Property tests: invariance to format and order, and no exception but UserError."""

import contextlib

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.io.tables import (
    convert_dataset_to_frame,
    create_matrix,
    create_sample_sheet,
)
from tune_tae.core.errors import UserError
from tune_tae.io import read_dataset

WRITERS = {
    "m.tsv": lambda table, path: table.to_csv(path, sep="\t", na_rep="NA"),
    "m.csv.gz": lambda table, path: table.to_csv(path),
    "m.csv": lambda table, path: table.to_csv(path, sep=";", decimal=","),
    "m.txt": lambda table, path: table.to_csv(path, sep="\t", index_label=False, na_rep="NA"),
    "m.parquet": lambda table, path: table.to_parquet(path),
    "m.xlsx": lambda table, path: table.to_excel(path),
}
GENES = st.sampled_from(["TP53", "HLA-A", "7157", "a b", "x,y", "GC", "MAX", "β2M", "1007_s_at"])
SAMPLES = st.sampled_from(["s1", "S1", "01", "P 3", "Zoë", "a;b", "GSM12", "TCGA-05-A0SB-01"])
NUMBERS = st.integers(-40_000, 40_000).filter(bool).map(lambda quarters: quarters / 4)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from(list(WRITERS)), st.booleans())
def test_result_is_invariant_to_format_orientation_and_order(
    tmp_path_factory, data, name, transpose
):
    can_repeat = not (transpose and name == "m.parquet")
    genes = data.draw(st.lists(GENES, min_size=2, max_size=6, unique=not can_repeat))
    samples = data.draw(st.lists(SAMPLES, min_size=3, max_size=6, unique=True))
    values = data.draw(
        arrays(float, (len(genes), len(samples)), elements=NUMBERS | st.just(np.nan))
    )
    values[0] = 0.5
    table = pd.DataFrame(values, genes, samples)
    labels = pd.DataFrame({"id": samples, "y": [f"0{i % 2}" for i in range(len(samples))]})
    rows, columns, lines = (
        data.draw(st.permutations(range(size))) for size in (*table.shape, len(samples))
    )
    path = tmp_path_factory.getbasetemp() / name
    shuffled = table.iloc[rows, columns]
    WRITERS[name](shuffled.T if transpose else shuffled, path)

    dataset = read_dataset(path, labels.iloc[lines])

    expected = table.groupby(level=0).max().astype(np.float32)
    pd.testing.assert_frame_equal(
        convert_dataset_to_frame(dataset),
        expected,
        check_like=True,
        check_names=False,
        check_exact=True,
    )
    assert list(dataset.sample_ids) == list(shuffled.columns)
    assert dataset.obs["y"].to_dict() == dict(labels.to_numpy())


FRAGMENTS = st.sampled_from(
    [*',,;\t\n\n"# 1', "", "NA", "gene", "sample", "1-a", "2.5", "#1.2", "²"]
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data(), st.booleans(), st.booleans())
def test_corrupted_file_is_read_or_raises_user_error(
    tmp_path_factory, data, is_sheet, has_no_sheet
):
    text = create_sample_sheet().to_csv(index=False) if is_sheet else create_matrix().to_csv()
    for _ in range(data.draw(st.integers(1, 4))):
        start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
        text = text[:start] + "".join(data.draw(st.lists(FRAGMENTS, max_size=5))) + text[end:]
    path = tmp_path_factory.getbasetemp() / "corrupted.csv"
    path.write_text(text, encoding="utf-8")
    files = (
        (create_matrix(), path)
        if is_sheet
        else (path, None if has_no_sheet else create_sample_sheet())
    )
    with contextlib.suppress(UserError):
        dataset = read_dataset(*files)
        assert dataset.X.shape == (len(dataset.sample_ids), len(dataset.feature_names))
        assert dataset.sample_ids.is_unique
        assert dataset.feature_names.is_unique
