"""Show, Attend and Tell (Xu et al. 2015): from JPEG bytes to a caption, and where each word looked.

    pip install keras==3.15.1 keras-hub
    python examples/show_attend_and_tell.py DATA RUN

DATA holds `train`, `dev` and `test.tsv.gz`, with lines of `file name<TAB>caption`, and the
photographs in `images-*.zip`. RUN gets the features, the weights and the export. The same command
resumes. Unlike the paper's, the encoder is a ResNet, the cell a GRU, and the context has no gate.
"""

import sys
import zipfile
from collections import Counter, defaultdict
from pathlib import Path

import keras
import numpy as np
import sacrebleu
import tensorflow as tf
from keras import layers, ops

from keras_attnmem import AttentionDecoder, BahdanauAttention, data, export, search

PADDING, UNKNOWN, END = range(3)
BATCH_SIZE, MIN_COUNT, MAX_WORDS = 64, 5, 30
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Captioner(keras.Model):
    def __init__(self, num_words, units=384, width=256):
        super().__init__()
        self.to_memory = keras.Sequential(
            [layers.SpatialDropout1D(0.5), layers.Dense(width), layers.LayerNormalization()]
        )
        self.to_state = layers.Dense(units, "tanh")
        vectors = layers.Embedding(num_words, width, keras.initializers.RandomNormal(stddev=0.3))
        self.embed = keras.Sequential([vectors, layers.Dropout(0.3)])
        self.decoder = AttentionDecoder(layers.GRUCell(units), BahdanauAttention(width // 2))
        self.to_logits = keras.Sequential(
            [
                layers.Dropout(0.5),
                layers.Dense(width, "tanh"),
                layers.Dropout(0.3),
                layers.Dense(num_words),
            ]
        )

    def encode(self, patches):
        memory = self.to_memory(patches)
        return {"memory": memory, "initial_state": self.to_state(ops.mean(memory, axis=1))}

    def call(self, inputs):
        patches, previous = inputs
        outputs, looks = self.decoder(
            self.embed(previous),
            **self.encode(patches),
            sequences_mask=previous != PADDING,
            return_attention_scores=True,
        )
        # The paper's doubly stochastic attention: every patch should be looked at.
        self.add_loss(ops.mean(ops.square(1 - ops.sum(looks, axis=1))))
        return self.to_logits(outputs)

    def search(self, patches):
        advance, first = self.decoder.start(**self.encode(patches))

        def step(ids, state):
            outputs, state = advance(self.embed(ids[:, None])[:, 0], state)
            return ops.log_softmax(self.to_logits(outputs[:, None])[:, 0]), state

        return search.beam_search(
            step,
            first,
            start_id=END,
            end_id=END,
            max_length=MAX_WORDS,
            length_penalty=0.5,
            banned_ids=(PADDING, UNKNOWN),
            record=lambda state: state[0],
        )


def read_captions(path):
    """For each photograph, its captions as lower-case words with no punctuation."""
    captions = defaultdict(list)
    for name, caption in data.read_pairs(path):
        captions[name].append([w for w in caption.lower().split() if any(map(str.isalnum, w))])
    return captions


def read_photographs(folder):
    jpegs = {}
    for path in folder.glob("images-*.zip"):
        with zipfile.ZipFile(path) as archive:
            jpegs.update({name: archive.read(name) for name in archive.namelist()})
    return jpegs


def patches_of(jpegs, encoder):
    """`[batch, 49, features]`: the encoder's 7 × 7 grid."""

    def decode(jpeg):
        return tf.image.resize(tf.io.decode_jpeg(jpeg, channels=3), (224, 224), antialias=True)

    images = tf.map_fn(decode, jpegs, fn_output_signature=tf.TensorSpec((224, 224, 3)))
    grid = encoder((images / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION, training=False)
    return ops.reshape(grid, (-1, 49, grid.shape[-1]))


def stored_patches(jpegs, encoder, path):
    """The encoder is frozen, so its features are computed once."""
    if not path.exists():
        encode = tf.function(lambda batch: tf.cast(patches_of(batch, encoder), tf.float16))
        batches = tf.data.Dataset.from_tensor_slices(jpegs).batch(8)
        np.save(path.with_suffix(".part.npy"), np.concatenate([encode(x) for x in batches]))
        path.with_suffix(".part.npy").rename(path)
    return np.load(path, mmap_mode="r")


def train(model, patches, captions, words, run, epochs):
    ids = {word: i for i, word in enumerate(words)}
    photographs = [i for i, group in enumerate(captions) for _ in group]
    targets = [[ids.get(w, UNKNOWN) for w in text] + [END] for group in captions for text in group]

    def as_batch(numbers, target):
        features = tf.numpy_function(lambda numbers: patches[numbers], [numbers], tf.float16)
        features = tf.ensure_shape(tf.cast(features, tf.float32), (None, *patches.shape[1:]))
        previous = tf.pad(target[:, :-1], [[0, 0], [1, 0]], constant_values=END)
        return (features, tf.where(target == PADDING, PADDING, previous)), target

    batches = (
        tf.data.Dataset.from_tensor_slices((photographs, tf.ragged.constant(targets)))
        .map(lambda number, target: (number, target))  # A ragged row becomes a plain tensor.
        .shuffle(len(targets))
        .repeat()
        .bucket_by_sequence_length(
            lambda _, target: tf.size(target), [9, 11, 13, 15, 18, 22], [BATCH_SIZE] * 7
        )
        .map(as_batch)
    )
    steps = len(targets) // BATCH_SIZE
    rate = keras.optimizers.schedules.CosineDecay(0.002, epochs * steps)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=PADDING)
    model.compile(keras.optimizers.Adam(rate, global_clipnorm=1), loss, jit_compile=False)
    backup = keras.callbacks.BackupAndRestore(run / "backup")
    model.fit(
        batches, epochs=epochs, steps_per_epoch=steps, shuffle=False, callbacks=[backup], verbose=2
    )


def main(folder, run, encoder, epochs=4):
    keras.utils.set_random_seed(0)
    run.mkdir(parents=True, exist_ok=True)
    jpegs, captions, patches = read_photographs(folder), {}, {}
    for split in ("train", "dev", "test"):
        captions[split] = read_captions(folder / f"{split}.tsv.gz")
        own = [jpegs[name] for name in captions[split]]
        patches[split] = stored_patches(own, encoder, run / f"{split}.npy")
    counts = Counter(w for group in captions["train"].values() for text in group for w in text)
    words = ["", "<unknown>", "", *sorted(w for w, n in counts.items() if n >= MIN_COUNT)]

    model, weights = Captioner(len(words)), run / "captioner.weights.h5"
    model((patches["train"][:1].astype("float32"), np.array([[END]])))
    if not weights.exists():
        train(model, patches["train"], list(captions["train"].values()), words, run, epochs)
        model.save_weights(weights)
    model.load_weights(weights)

    @tf.function(reduce_retracing=True)
    def describe(patches):
        found = model.search(tf.cast(patches, tf.float32))
        caption = tf.strings.reduce_join(tf.gather(words, found.ids[:, 0]), axis=1, separator=" ")
        return {"caption": tf.strings.strip(caption), "attention": found.alignments[:, 0]}

    scores = {}
    for split in ("dev", "test"):
        batches = tf.data.Dataset.from_tensor_slices(patches[split]).batch(50)
        found = [text.decode() for x in batches for text in describe(x)["caption"].numpy()]
        groups = [[" ".join(text) for text in group] for group in captions[split].values()]
        scores[split] = sacrebleu.corpus_bleu(
            found, list(zip(*groups, strict=True)), tokenize="none"
        )
        print(split, scores[split])

    def serve(image_bytes):
        return describe(patches_of(image_bytes, encoder))

    return export(serve, run / "export", sample=own[:2]), scores["test"].score


if __name__ == "__main__":
    import keras_hub

    resnet = keras_hub.models.Backbone.from_preset("hf://timm/resnet50.a1_in1k")
    print(*main(Path(sys.argv[1]), Path(sys.argv[2]), resnet))
