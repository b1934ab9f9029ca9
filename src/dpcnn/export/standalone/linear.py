"""The linear path's scores: `inference/linear.py`."""

import numpy as np

from dpcnn.export.standalone.bags import of_documents
from dpcnn.export.standalone.index import Index
from dpcnn.export.standalone.runs import owners_of, spread
from dpcnn.export.standalone.tables import StoredTable
from dpcnn.export.standalone.tokenizer import Tokens
from dpcnn.export.standalone.values import Value
from dpcnn.inference.linear import LinearPath, SparseTable
from dpcnn.text.tokenizer import gather_ranges


def linear_scores(path: LinearPath, tokens: Tokens) -> Value:
    if isinstance(path.table, SparseTable):
        sums = _sum_sparse(path.table, tokens)
    else:
        sums = StoredTable(tokens.keys.graph, path.table).sum_documents(tokens)
    roots = (tokens.lengths + 1).cast(np.float32).op("Sqrt")
    return sums / roots.column() + path.bias


def _sum_sparse(table: SparseTable, tokens: Tokens) -> Value:
    graph, index = tokens.keys.graph, Index.of(table.vocabulary)
    bounds = table.starts.astype(np.int64)
    offsets, order = gather_ranges(np.arange(len(table.values)), index.arrange(bounds[:-1]), index.arrange(bounds[1:]))
    starts, scales = graph.constant(offsets.astype(np.int32)), graph.constant(index.arrange(table.scales))
    columns, values = graph.constant(table.columns[order]), graph.constant(table.values[order])

    documents = tokens.offsets.size - 1
    sums = graph.full(documents * table.width, 0, np.float32)
    for bags in of_documents(tokens, table.vocabulary.features, index):
        first = starts[bags.rows]
        members, numbers = spread((starts[bags.rows + 1] - first).cast(np.int64))
        places = numbers + first[members]
        cells = (owners_of(bags.offsets) * table.width)[members] + columns[places]
        sums = sums.put(cells, scales[bags.rows][members] * values[places], "add")
    return sums.reshape(documents, table.width)
