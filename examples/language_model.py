"""Counts beside a network that attends to its last steps, on generated French sentences."""

import numpy as np

from keras_attnmem import LanguageModel
from keras_attnmem.data import generate_pairs

train, test = ([pair.target for pair in generate_pairs(n, seed=n)] for n in (2000, 200))

counts = LanguageModel(model="ngram", order=2)
counts.fit(train, verbose=False)
sizes = {"units": 64, "embedding_size": 32, "batch_size": 8, "unroll": 10}
network = LanguageModel(model="key-value", cache=50, order=2, dropout=0.1, **sizes)
network.fit(train, epochs=6, verbose=False)

backwards = [" ".join(reversed(line.split())) for line in test]
prefers = np.greater(network.score(test), network.score(backwards))
print(f"sentences preferred to their reverse: {prefers.mean():.2f}")

scores = network.evaluate(test)
print(f"perplexity of the bigrams: {counts.evaluate(test)['perplexity']:.2f}")
print(f"of the network: {scores['network_perplexity']:.2f}")
print(f"of the network with its cache and the bigrams: {scores['perplexity']:.2f}")
print("it writes:", network.generate(seed=0))

found = network.explain(test[0])
for token, attention in zip(found["tokens"], found["attention"], strict=True):
    print(f"{token:>12}, attending to the steps before:", np.round(attention, 2))
