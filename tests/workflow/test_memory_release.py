import subprocess
import sys

SCRIPT = """
import gc, sys, tune_tae
result = tune_tae.run_search(
    data=sys.argv[1], results=sys.argv[2], trials=1, epochs=1, confirm=0, folds=1,
    set={"latent_dim": 2}, executor="in-process", verbose=False,
)
gc.collect()
print(sorted({type(each).__name__ for each in gc.get_objects()} & {"Dataset", "TrainingData"}))
"""


def test_first_search_of_a_process_releases_its_matrices(files, tmp_path):
    command = [sys.executable, "-c", SCRIPT, files[0], tmp_path]
    assert subprocess.check_output(command, text=True).strip() == "[]"
