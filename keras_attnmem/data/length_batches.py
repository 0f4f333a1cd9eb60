"""Batches of sequences of like length, so that little of a batch is padding."""

import numpy as np


class LengthBatches:
    """Sorts rows into batches that hold about `batch_size` rows of average length.

    `lengths` is `[sides, rows]`. Rows are sorted by their first side, and then by the others. A
    batch of long rows has fewer of them, so every batch is about the same work.
    """

    def __init__(self, lengths: np.ndarray, batch_size: int) -> None:
        self._lengths = lengths
        budget = batch_size * lengths.mean(axis=1).sum()
        self._ends: list[int] = []
        count, widths = 0, [0] * len(lengths)
        for index, row in enumerate(lengths[:, np.lexsort(lengths[::-1])].T.tolist()):
            count, widths = count + 1, list(map(max, widths, row))
            if count > 1 and count * sum(widths) > 1.1 * budget:
                self._ends.append(index)
                count, widths = 1, row

    def __len__(self) -> int:
        return len(self._ends) + 1

    def sample(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Each row once, in batches in a random order."""
        order = np.lexsort([rng.random(self._lengths.shape[1]), *self._lengths[::-1]])
        batches = np.split(order, self._ends)
        return [batches[i] for i in rng.permutation(len(batches))]
