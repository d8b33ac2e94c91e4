import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from tests.io.tables import (
    assert_matrix_equal,
    has_note,
)
from tune_tae.core.errors import UserError
from tune_tae.io import read_dataset
from tune_tae.io.datasets import gse62944

BREAST, LUNG = "TCGA-A1-A0SB-01A-11R-A144-07", "TCGA-05-4244-01A-01R-1107-07"
NORMAL, OTHER_NORMAL = "TCGA-A1-A0SB-11A-11R-A144-07", "TCGA-B0-4700-11A-01R-1541-07"
(TUMOR_TYPES, TUMORS), (NORMAL_TYPES, NORMALS) = gse62944.GEO_FILES
TEXTS = {
    TUMOR_TYPES: f"{LUNG}\tLUAD\n{BREAST}\tBRCA\n",
    NORMAL_TYPES: f"{NORMAL}\tBRCA\n{OTHER_NORMAL}\tKIRC\n",
    TUMORS: f"\t{LUNG}\t{BREAST}\n1/2-SBSRNA4\t1\t2.5\nSAMD11\t3\t4\ntAKR\t5\t6\n",
    NORMALS: f"{NORMAL}\t{OTHER_NORMAL}\n1/2-SBSRNA4\t7\t8\nSAMD11\t9\t10\ntAKR\t11\t12\n",
}
EXPECTED = pd.DataFrame({BREAST: [2.5, 6], NORMAL: [7, 11]}, ["1/2-SBSRNA4", "tAKR"])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:]
        self.server.requested_paths.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        self.send_response(200)
        if self.server.sends_length:
            self.send_header("Content-Length", str(len(self.server.files[name])))
        self.end_headers()
        self.wfile.write(
            self.server.files[name][: -10 if name == self.server.truncated_path else None]
        )

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def geo_server(tmp_path, monkeypatch):
    """A loopback server that replaces every url."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {name: gzip.compress(text.encode()) for name, text in TEXTS.items()}
        server.files["bad.txt"] = b"SAMD11\nABSENT\n"
        server.requested_paths, server.truncated_path, server.sends_length = [], None, True
        url = f"http://127.0.0.1:{server.server_port}/"
        checksum = hashlib.sha256(server.files["bad.txt"]).hexdigest()
        monkeypatch.setattr(gse62944, "GEO_URL", url)
        monkeypatch.setattr(gse62944, "DISCORDANT_GENES_URL", url + "bad.txt")
        monkeypatch.setattr(gse62944, "DISCORDANT_GENES_SHA256", checksum)
        monkeypatch.setenv("TUNE_TAE_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_downloads_once_and_labels_by_barcode(geo_server):
    for _ in range(2):
        dataset = read_dataset("gse62944", columns=["tissue"])
        assert_matrix_equal(dataset, EXPECTED)
    assert dataset.obs["tissue"].tolist() == ["tumor", "normal"]
    assert has_note(dataset, "Dropped 1 gene")
    assert sorted(geo_server.requested_paths) == sorted(geo_server.files)


def test_non_default_cancer_type_is_joined_with_sample_sheet(geo_server):
    labels = pd.DataFrame({"patient": [LUNG[:12]], "sex": ["male"]})
    dataset = read_dataset("gse62944", labels, cancer_type="luad")
    assert dataset.obs["sex"].to_dict() == {LUNG: "male"}
    assert NORMALS not in geo_server.requested_paths


def test_unknown_cancer_type_downloads_no_matrix(geo_server):
    with pytest.raises(UserError, match="--cancer-type to one of 'BRCA', 'KIRC', 'LUAD'"):
        read_dataset("gse62944", cancer_type="breast")
    assert TUMORS not in geo_server.requested_paths


def test_manually_cached_files_are_used(geo_server, tmp_path):
    (tmp_path / TUMORS.split("/")[-1]).write_bytes(geo_server.files.pop(TUMORS))
    (tmp_path / NORMALS.split("/")[-1].removesuffix(".gz")).write_text(TEXTS[NORMALS])
    del geo_server.files[NORMALS]
    assert_matrix_equal(read_dataset("gse62944"), EXPECTED)


@pytest.mark.parametrize("sends_length", [True, False])
def test_partial_download_is_discarded(geo_server, tmp_path, sends_length):
    geo_server.truncated_path, geo_server.sends_length = TUMORS, sends_length
    with pytest.raises(UserError, match=r"Could not download .*tumor_Rsubread"):
        read_dataset("gse62944")
    complete_files = {name.split("/")[-1] for name in (TUMOR_TYPES, NORMAL_TYPES, "bad.txt")}
    assert {path.name for path in tmp_path.iterdir()} == complete_files
    geo_server.truncated_path = None
    assert_matrix_equal(read_dataset("gse62944"), EXPECTED)


def test_missing_or_altered_file_is_reported(geo_server):
    geo_server.files["bad.txt"] = b"TP53\n"
    with pytest.raises(UserError, match="SHA256"):
        read_dataset("gse62944")
    del geo_server.files["bad.txt"]
    with pytest.raises(UserError, match="404"):
        read_dataset("gse62944")
