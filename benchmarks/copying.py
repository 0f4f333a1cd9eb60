"""What a translator's copying gives, and what it costs, on Multi30k English to French.

python benchmarks/copying.py names DATA --run RUN     unseen names and numbers, and capitals
python benchmarks/copying.py speed DATA               beside the same recipe without copying
"""

import argparse
import random
import re
import time
from pathlib import Path

import numpy as np
import sacrebleu
import tensorflow as tf

import keras_attnmem
from keras_attnmem import Translator, data, search
from keras_attnmem.text.subwords import END_ID, with_end
from keras_attnmem.training.allocator import keep_freed_memory
from keras_attnmem.training.arguments import FitArguments

NAMES = """Zoë Siobhan Krzysztof Oluwaseun Nguyễn Björk Anastasia Tanaka Priyanka Mohammed Gwendolyn
Xiomara Thaddeus Ingrid Kwame Leopold Marisol Yusuf Fitzgerald Ximena Bartholomew Dmitri Aaliyah
Rutherford Søren Imogen O'Sullivan McAllister Jean-Baptiste Winifred Ашот 太郎""".split()
PLACES = """Luton Ouagadougou Reykjavík Saskatoon Wollongong Łódź Chattanooga Ljubljana Tbilisi
Albuquerque Kraków Scunthorpe Antananarivo Tallahassee Guadalajara Middlesbrough""".split()
PERSON = re.compile(r"\b(man|woman|boy|girl|child|person|dog)\b(?!')")


def read(args, split):
    return data.read_pairs(*(args.data / f"{split}.{x}.gz" for x in ("en", "fr")))


def with_new_word(sentence, rng, seen):
    """The kind of word, the word, and `sentence` with it."""
    name, place = (rng.choice([w for w in words if w not in seen]) for words in (NAMES, PLACES))
    number, body = str(rng.randint(101, 99_999)), sentence.rstrip(". ")
    forms = [
        ("place", place, f"{body} in {place}."),
        ("number", number, f"{body} at gate {number}."),
    ]
    forms += [("name", name, f"{name} says that {sentence[0].lower()}{sentence[1:]}")]
    if PERSON.search(sentence):
        forms += [("name", name, PERSON.sub(rf"\1 named {name}", sentence, 1))]
        forms += [("number", number, PERSON.sub(rf"\1 with the number {number}", sentence, 1))]
    return rng.choice(forms)


def names(args):
    translator, rng = keras_attnmem.load(args.run), random.Random(0)
    sources, references = zip(*read(args, args.split), strict=True)
    seen = {word.strip(".,") for pair in read(args, "train") for word in pair.source.split()}
    kinds, words, changed = zip(*(with_new_word(s, rng, seen) for s in sources), strict=True)
    replies = translator.predict(changed)
    found = [reply["translation"] for reply in replies]
    is_kept = np.array(
        [bool(re.search(rf"(?<!\w){w}(?!\w)", t)) for w, t in zip(words, found, strict=True)]
    )
    for kind in sorted(set(kinds)):
        print(f"{kind}: {100 * is_kept[np.equal(kinds, kind)].mean():.1f}")
    print(f"All: {100 * is_kept.mean():.1f}% of {len(is_kept):,}")
    is_ok = np.array([reply["status"] == "ok" for reply in replies])
    print(f"Lost with the status ok: {sum(~is_kept & is_ok)}")
    notes = [reply["status"] for reply in translator.predict(sources)]
    print("Unchanged sentences with a note:", len(notes) - notes.count("ok"))
    for index in np.flatnonzero(~is_kept)[:12]:
        print("Lost:", changed[index], "→", found[index])

    def bleu(texts, right):
        return f"{sacrebleu.corpus_bleu(translator.translate(texts), [right]).score:.1f}"

    print(
        "BLEU:",
        bleu(sources, references),
        "in capitals:",
        bleu([s.upper() for s in sources], references),
    )
    threes = [[" ".join(x[i : i + 3]) for i in range(0, len(x), 3)] for x in (sources, references)]
    print("Three sentences at a time:", bleu(*threes))


def timers(args, copying):
    """Functions that train on the same 768 pairs, and decode the same 256 sentences, each to the
    mean length of their references."""
    translator, test = Translator(copying=copying), read(args, "val")[:256]
    module = translator._prepare(FitArguments(read(args, "train"), test), None)
    lengths = np.array([len(pair.target) for pair in read(args, "train")[:768]])
    batches = tf.data.Dataset.from_tensor_slices(np.argsort(lengths).reshape(8, 96))
    batches = iter(batches.repeat().map(module.shards))
    module.model.optimizer.build(module.model.trainable_variables)
    module.model.make_train_function()

    network = type(translator.model).from_config(translator.model.get_config())
    test.sort(key=lambda pair: len(pair.source))
    parts = [zip(*test[i : i + 128], strict=True) for i in (0, 128)]
    parts = [translator._tokenizer.read_pairs(*map(tf.constant, part)) for part in parts]

    @tf.function(
        input_signature=[tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([], tf.int32)]
    )
    def translate(source, length):
        options = {"start_id": END_ID, "end_id": 0, "max_length": length}  # Id 0 is never chosen.
        return search.beam_search(*network.start(source), **options).lengths

    network.output_bias.assign(-30 * tf.one_hot(0, network.output_bias.shape[0]))

    def train():
        for _ in range(8):
            float(module.model.train_function(batches)["loss"])

    def decode():
        for source, target in parts:
            length = round(np.mean(target.ids.row_lengths()))
            assert tf.reduce_all(translate(with_end(source.ids), length)[:, 0] == length)

    return train, decode


def speed(args):
    keep_freed_memory()
    sides = timers(args, "on"), timers(args, "off")
    for name, *functions in zip(("Training", "Decoding"), *sides, strict=True):
        times = np.array([[seconds(function) for function in functions] for _ in range(6)][1:])
        print(f"{name}: {np.median(times[:, 1] / times[:, 0]):.2f} of the speed without copying")


def seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["names", "speed"])
    parser.add_argument("data", type=Path, help="the folder of Multi30k")
    parser.add_argument("--run", type=Path, default=Path("runs/translation/default-fr"))
    parser.add_argument("--split", default="test_2016_flickr")
    args = parser.parse_args()
    {"names": names, "speed": speed}[args.part](args)
