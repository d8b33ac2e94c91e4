"""GMT files and gene maps."""

import pytest

from tune_tae.core.errors import UserError
from tune_tae.io import read_gene_map, read_gene_sets

SETS = {"A SET": ["TP53", "MYC"], "B": ["ESR1"], "C": ["KRAS", "EGFR"]}


@pytest.mark.parametrize(
    "descriptions",
    [
        ['"opens', "plain", 'closes"'],
        ['"never closed', "", "na"],
        ['a 5" plate', '"', '""'],
        ['"quoted, whole"', '"a ""b"" c"', "it's"],
        ["a;b,c|d", "# not a comment", "\x0c\u2028"],
        ["x" * 200_000, '"', "http://example.org/?a=1"],
    ],
)
def test_gmt_is_split_on_tabs_only(write_file, descriptions):
    lines = zip(SETS.items(), descriptions, strict=True)
    text = "".join("\t".join([name, about, *genes]) + "\n" for (name, genes), about in lines)
    assert read_gene_sets(write_file(text, "sets.gmt")) == SETS


def test_gmt_exported_from_spreadsheet_is_parsed(write_file):
    text = (
        '"A SET"\t"na"\t"TP53"\t MYC\r\nB\t\tESR1\t\r\n\t\t\t\r\nC\tna\tKRAS\r\nC\tna\tEGFR\tKRAS'
    )
    assert read_gene_sets(write_file(text.encode("utf-16"), "sets.gmt")) == SETS


def test_gmt_without_tabs_is_rejected(write_file):
    with pytest.raises(UserError, match="tabs"):
        read_gene_sets(write_file("A na TP53 MYC\n", "sets.gmt"))


def read_gene_map_pairs(path):
    return read_gene_map(path).to_numpy().tolist()


PAIRS = [["p1", "TP53"], ["p1", "HLA-A"], ["p2", "MYC"]]


@pytest.mark.parametrize(
    "cell",
    [
        *("TP53 /// HLA-A", "TP53///HLA-A /// TP53", "TP53,HLA-A", "TP53|HLA-A", "TP53; HLA-A;"),
        "NM_1 // TP53 // tumor protein, p53 // 17p13 /// NM_2 // HLA-A // class I // 6p22",
    ],
)
def test_gene_map_cell_may_list_several_genes(write_file, cell):
    assert (
        read_gene_map_pairs(write_file(f"ID\tGene Symbol\np1\t{cell}\np2\tMYC\np3\t---\n")) == PAIRS
    )


@pytest.mark.parametrize(
    "header",
    [
        "probe\tgene_id\tgene_symbol",
        "ID\tGene Title\tGene Symbol",
        "ID\tENTREZ_GENE_ID\tSYMBOL",
        "IlmnID\tUCSC_RefGene_Group\tUCSC_RefGene_Name",
        "id\tgene_biotype\texternal_gene_name",
        "feature\tgene_id\tgene",
    ],
)
def test_gene_map_prefers_the_symbol_column(write_file, header):
    assert read_gene_map_pairs(write_file(f"{header}\np1\t1\tTP53;HLA-A\np2\t2\tMYC\n")) == PAIRS


@pytest.mark.parametrize(
    "text",
    [
        "p1\tTP53;HLA-A\np2\tMYC\n",
        "symbol\tprobe\nTP53|HLA-A\tp1\nMYC\tp2\n",
        '"","probe","gene"\n"1","p1","TP53,HLA-A"\n"2","p2","MYC"',
    ],
)
def test_gene_map_columns_are_found(write_file, text):
    assert read_gene_map_pairs(write_file(text)) == PAIRS
