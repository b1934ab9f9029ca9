"""Score partitioned Parquet on a Dask cluster: python dask_scoring.py MODEL INPUT_FOLDER OUTPUT_FOLDER

It needs `pip install "dask[dataframe,distributed]"`. The input has a column `text`. Give `Client` a scheduler's address
to use a real cluster: the predictor travels to the workers, which need neither the model file nor PyTorch.
"""

import sys

import dask
import dask.dataframe
from dask.distributed import Client

import dpcnn


def score(rows, predictor):
    probabilities = predictor.predict_proba(rows["text"])
    return rows.assign(predicted=predictor.classes_[probabilities.argmax(1)], probability=probabilities.max(1))


def main(model, source, destination):
    predictor = dpcnn.load(model, threads=1)  # Dask supplies the parallelism
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        rows = dask.dataframe.read_parquet(source)
        columns = score(rows.head(1), predictor).iloc[:0]
        rows.map_partitions(score, dask.delayed(predictor), meta=columns).to_parquet(destination)


if __name__ == "__main__":
    main(*sys.argv[1:])
