"""The GEO series GSE62944: TCGA processed with Rsubread, as used by the COAST study."""

import gzip
import os
import zlib
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from tune_tae.core.errors import UserError, format_names
from tune_tae.core.layout_hints import LayoutHints
from tune_tae.core.storage import get_cache_directory
from tune_tae.io.feature_names import match_feature_names
from tune_tae.io.formats.delimited import read_delimited
from tune_tae.io.formats.files import open_text_lines
from tune_tae.io.gene_sets import read_name_list
from tune_tae.io.messages import format_count
from tune_tae.io.raw_table import RawTable

GEO_URL = "https://ftp.ncbi.nlm.nih.gov/geo/"
# For tumors and for normal samples: the table of cancer types, and the matrix.
GEO_FILES = [
    (
        "series/GSE62nnn/GSE62944/suppl/GSE62944_06_01_15_TCGA_24_CancerType_Samples.txt.gz",
        "samples/GSM1536nnn/GSM1536837/suppl/GSM1536837_06_01_15_TCGA_24.tumor_Rsubread_TPM.txt.gz",
    ),
    (
        "series/GSE62nnn/GSE62944/suppl/GSE62944_06_01_15_TCGA_24_Normal_CancerType_Samples.txt.gz",
        "samples/GSM1697nnn/GSM1697009/suppl/"
        "GSM1697009_06_01_15_TCGA_24.normal_Rsubread_TPM.txt.gz",
    ),
]
DISCORDANT_GENES_URL = (
    "https://raw.githubusercontent.com/sonali-bioc/UncertaintyRNA/"
    "5758e66d74a01b65c9dc8aa5e980ddf1f9c60bbd/data/discordant/overall_bad_genes_4fold.txt"
)
DISCORDANT_GENES_SHA256 = "b2a01263f16271f6f87aa34fffbb0a89c865d77b56dd0051d45c5c78fe571c2a"


def read_gse62944(cancer_type: str) -> RawTable:
    """Read one cancer type, downloading the files that are not cached.

    Parameters
    ----------
    cancer_type : str
        A TCGA project, such as ``"BRCA"``.

    Returns
    -------
    RawTable
        Tumors and normal samples in rows, without the genes on which pipelines disagree.
    """
    cancer_type, cache_directory = cancer_type.strip().upper(), get_cache_directory()
    # The small files come first, so that a misspelled type causes no large download.
    type_tables = [_read_cancer_types(_fetch_file(GEO_URL + path)) for path, _ in GEO_FILES]
    barcode_sets = [{key for key in each if each[key] == cancer_type} for each in type_tables]
    if not any(barcode_sets):
        known_types = sorted({name for each in type_tables for name in each.values()})
        raise UserError(
            f"GSE62944 has no cancer type {cancer_type!r}; set --cancer-type to one of "
            f"{format_names(known_types, 40)}."
        )
    discordant_genes = read_name_list(_fetch_file(DISCORDANT_GENES_URL, DISCORDANT_GENES_SHA256))
    tables = [
        _read_matrix(_fetch_file(GEO_URL + path), barcodes)
        for (_, path), barcodes in zip(GEO_FILES, barcode_sets, strict=True)
        if barcodes
    ]
    genes, *other_gene_lists = (table.get_column_text(0) for table in tables)
    if any(other != genes for other in other_gene_lists):
        raise UserError(
            f"{format_names(table.name for table in tables)} contain different genes, expected "
            f"identical gene lists; delete them from {cache_directory} to download them again."
        )
    is_kept = ~np.isin(np.arange(len(genes)), match_feature_names(discordant_genes, genes))
    sample_ids = [barcode for table in tables for barcode in table.column_names[1:]]
    dropped = format_count(int(np.sum(~is_kept)), "gene")
    notes = [
        f"Read {len(sample_ids):,} of the {sum(map(len, barcode_sets)):,} {cancer_type} samples "
        f"that GSE62944 lists, from {cache_directory}.",
        f"Dropped {dropped} on which RNA-seq pipelines disagree.",
    ]
    return RawTable(
        "GSE62944",
        list(compress(genes, is_kept)),
        np.hstack([table.values[is_kept, 1:] for table in tables]).T,
        row_names=sample_ids,
        obs=pd.DataFrame(index=sample_ids),
        notes=notes,
    )


def _read_matrix(path: Path, barcodes: set[str]) -> RawTable:
    table = read_delimited(path, (), LayoutHints(), column_filter=barcodes.__contains__)
    has_text = (table.text_cells["is_text"] & (table.text_cells["column"] > 0)).any()
    if has_text or len(table.column_names) == 1:
        problem = "non-numeric values" if has_text else "none of the expected sample ids"
        raise UserError(f"{path} contains {problem}; delete the cached file to download it again.")
    return table


def _read_cancer_types(path: Path) -> dict[str, str]:
    with open_text_lines(path) as (lines, _):
        return {cells[0]: cells[1] for cells in map(str.split, lines) if len(cells) == 2}


def _fetch_file(url: str, sha256: str | None = None) -> Path:
    """Return the cached file, compressed or not, or else download it."""
    import pooch

    name, cache_directory = url.rpartition("/")[2], get_cache_directory()
    for path in (cache_directory / name, cache_directory / name.removesuffix(".gz")):
        if path.is_file():
            return path

    def download_file(url: str, temporary_path: str, pooch_instance: object) -> None:
        downloader = pooch.HTTPDownloader(progressbar=True, timeout=60, chunk_size=1 << 16)
        downloader(url, temporary_path, pooch_instance)
        # GEO publishes no checksums, but a truncated download fails the one within gzip.
        if name.endswith(".gz"):
            with gzip.open(temporary_path) as file:
                if not file.seek(0, os.SEEK_END):
                    raise EOFError("the file is empty")

    # At its default level, pooch advises pinning a checksum, which users cannot do.
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, sha256, name, cache_directory, downloader=download_file))
    except (OSError, EOFError, ValueError, zlib.error) as error:
        reason = " ".join(str(error).split())[:120]
        raise UserError(
            f"Could not download {url} ({reason}); retry, or copy the file to the cache directory "
            f"{cache_directory}."
        ) from error
