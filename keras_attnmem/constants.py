"""Names, limits and ids that several packages share.

Nothing here loads Keras, so that the command can list and check its options at once.
"""

TIE_MARGIN = 2.0**-19
"""A DNC orders its slots by usage × (1 + this × index), so that rounding breaks no tie."""
MAX_STATE_GRADIENT = 1e9
"""The gradient of a memory's state is held to this at each step, so that it stays finite."""
DELTA_EPSILON = 1e-6
"""Under the square roots of a DeltaNet's norms."""

CONTROLLERS = ("lstm", "gru", "feedforward")
"""Of the NTM and the DNC."""
SEQUENCE_CELLS = ("dnc", "ntm", "lstm")
"""Of `models.sequence_model`."""
RECURRENT_CELLS = ("gru", "lstm")

HOP_ACTIVATIONS = ("relu", "tanh")
TYINGS = ("adjacent", "layerwise")

LUONG_SCORES = ("dot", "general", "concat")
ATTENTIONS = ("additive", *LUONG_SCORES, "local-m", "local-p", "location", "coverage", "multi-head")
TRANSLATION_DESIGNS = ("default", "cho", "sutskever", "bahdanau", "luong", "bidirectional-luong")

WINDOW_PARTS = {"attention": 1, "key-value": 2, "key-value-predict": 3}
"""The modes of `WindowAttention`, and the parts into which each cuts its input."""
MAX_WINDOW = 1000
BLOCK_KINDS = {"delta": "delta", "sliding-window": "window", "delta-window": "both"}
"""The language models that are made of `causal_blocks`, and the `kind` of each."""
LANGUAGE_DESIGNS = (*RECURRENT_CELLS, *WINDOW_PARTS, "ngram-rnn", "memn2n", *BLOCK_KINDS)
SMOOTHINGS = ("kneser-ney", "add-k", "mle")
MAX_NGRAM_ORDER = 10

CORPUS_TOKENS = ("spaces", "words")
CORPUS_SYMBOLS = ("<unk>", "</s>", "<s>")
UNKNOWN_WORD, SENTENCE_END, SENTENCE_START = range(3)
"""The ids of `CORPUS_SYMBOLS` in a language model."""
MAX_VOCABULARY_WORDS = 1_000_000

MAX_ALGORITHM_LENGTH = 1000

UNKNOWN_ID = 1
"""Of a character that a translator's training never saw."""
NUM_EXTRA_IDS = 32
"""A translator can copy this many different runs of such characters from a sentence."""

NUM_WORD_SHAPES, NUM_WORD_FLAGS = 4, 5
"""What a question answerer is told of each word, beside its id."""
