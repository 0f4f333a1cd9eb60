"""A memory network that ranks the responses to a dialog."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.memory.memn2n_hop import MemN2NHop
from keras_attnmem.layers.registry import register
from keras_attnmem.models.building import built
from keras_attnmem.ops import Tensor

_ABSENT = -1e9


@register
class DialogNetwork(keras.Model):
    """Bordes et al. 2017, "Learning End-to-End Goal-Oriented Dialog", with learned matching.

    Hops over the history give a query u. A candidate scores uᵀΦ(y), as in the paper, plus a term
    for each entity that it names. The paper's match-type feature says only that the entity occurs
    in the history. Here its term is the score of the best slot that mentions it, under a query
    that u makes for its type. So an entity is judged by where it was said and never by its name.

    The inputs are flat lists, so that nothing is padded. Slots are numbered through the batch.

    | Input | Holds |
    |---|---|
    | `features`, `feature_slots` | the features of all the slots, and the slot of each |
    | `slots` `[batch, slots]` | each row's slots, its message first and then ever older, or -1 |
    | `mentions` `[n, 4]` | the row, slot, entity and type of each mention of an entity |
    | `candidate_features` `[n, 2]` | a candidate and one of its features |
    | `candidate_entities` `[n, 2]` | a candidate and one of its entities |
    | `entity_types` `[entities]` | the type of each entity |

    Returns the logits `[batch, num_candidates]`, and the attention `[batch, hops, slots]`.

    Args:
        num_features, num_types, num_candidates: the numbers of each.
        num_entity_words: the features from 1 to this are the names of entities. Training drops
            each at times, so that the network can do without a name that it has never seen.
        units: the width of the embeddings.
        num_hops: how often the history is read.
        dropout: on the query.
    """

    def __init__(
        self,
        num_features: int,
        num_types: int,
        num_candidates: int,
        num_entity_words: int,
        units: int = 64,
        num_hops: int = 3,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._arguments = {
            "num_features": num_features,
            "num_types": num_types,
            "num_candidates": num_candidates,
            "num_entity_words": num_entity_words,
            "units": checks.integer("units", units),
            "num_hops": checks.integer("num_hops", num_hops),
            "dropout": checks.fraction("dropout", dropout),
        }
        shape, normal = (num_features, units), keras.initializers.RandomNormal
        self.slot_vectors, self.candidate_vectors = (
            self.add_weight(shape, normal(stddev=0.1), name=name)
            for name in ("slot_vectors", "candidate_vectors")
        )
        self.seeds, self.dropout = keras.random.SeedGenerator(), keras.layers.Dropout(dropout)
        self.to_memory = _dense(units, units, "relu")
        self.to_query = _dense(4 * units, units, "tanh")
        self.hop = built(MemN2NHop(), (None, units))
        self.updates = [
            keras.Sequential(
                [keras.Input((units,)), _dense(units, 2 * units, "relu"), _dense(2 * units, units)]
            )
            for _ in range(num_hops)
        ]
        self.to_type_queries = _dense(units, num_types * (units + 1))
        self.built = True

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> tuple[Tensor, Tensor]:
        kept = self._kept(training)
        slots, mask = inputs["slots"], inputs["slots"] >= 0
        words = ops.take(self.slot_vectors * kept, inputs["features"], axis=0)
        bags = ops.segment_sum(words, inputs["feature_slots"], ops.max(slots) + 1)
        flat = bags + self.to_memory(bags)
        memory = ops.take(flat, ops.maximum(slots, 0), axis=0)
        memory *= ops.cast(mask, flat.dtype)[..., None]

        # The query starts from the last three slots, and from what any slot stands out for.
        last_three = ops.pad(memory[:, :3], [(0, 0), (0, 2), (0, 0)])[:, :3]
        recent = ops.reshape(last_three, (-1, 3 * flat.shape[1]))
        query = self.to_query(ops.concatenate([recent, ops.max(ops.relu(memory), axis=1)], axis=-1))
        hops = []
        for update in self.updates:
            query, weights = self.hop(query, memory, memory, mask, return_attention_scores=True)
            query += update(self.dropout(query, training=training))
            hops.append(weights)
        query = self.dropout(query, training=training)

        owners, features = ops.unstack(inputs["candidate_features"], axis=1)
        vectors = ops.take(self.candidate_vectors * kept, features, axis=0)
        count = self._arguments["num_candidates"]
        by_words = ops.matmul(ops.segment_sum(vectors, owners, count), ops.transpose(query))
        owners, entities = ops.unstack(inputs["candidate_entities"], axis=1)
        matches = ops.take(self._match(query, flat, inputs), entities, axis=0)
        logits = ops.transpose(by_words + ops.segment_sum(matches, owners, count))
        return logits, ops.stack(hops, axis=1)

    def _kept(self, training: bool) -> Tensor:
        """`[features, 1]`, 0 for the names dropped in this batch."""
        if not training:
            return 1.0
        size, names = self._arguments["num_features"], self._arguments["num_entity_words"]
        draws = keras.random.uniform((size,), seed=self.seeds)
        is_kept = (draws > 0.3) | (ops.arange(size) > names)
        return ops.cast(is_kept, self.compute_dtype)[:, None]

    def _match(self, query: Tensor, flat: Tensor, inputs: dict[str, Tensor]) -> Tensor:
        """`[entities, batch]`: each entity's best slot, or its type's score for being absent."""
        batch, units, num_types = ops.shape(query)[0], flat.shape[1], self._arguments["num_types"]
        asked = ops.reshape(self.to_type_queries(query), (-1, units + 1))
        rows, slots, entities, types = ops.unstack(inputs["mentions"], axis=1)
        queries = ops.take(asked[:, :units], rows * num_types + types, axis=0)
        scores = ops.sum(queries * ops.take(flat, slots, axis=0), axis=-1) * units**-0.5
        count = ops.shape(inputs["entity_types"])[0]
        by_cell = ops.segment_max(scores, entities * batch + rows, count * batch)
        best = ops.reshape(by_cell, (count, batch))
        absent = ops.transpose(ops.reshape(asked[:, units], (-1, num_types)))
        return ops.where(best > _ABSENT, best, ops.take(absent, inputs["entity_types"], axis=0))

    def get_config(self) -> dict[str, Any]:
        return {**keras.Layer.get_config(self), **self._arguments}


def _dense(inputs: int, units: int, activation: str | None = None) -> keras.layers.Dense:
    return built(keras.layers.Dense(units, activation), (None, inputs))
