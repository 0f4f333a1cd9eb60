"""A functional model of your own that holds all three layers, from `tf.data` to a SavedModel.

    python examples/own_model.py [TRAIN_FILE TEST_FILE [EXPORT_DIR]]

Without files it learns generated stories.
"""

import sys
import tempfile

import keras
import tensorflow as tf

from keras_attnmem import BahdanauAttention, DNCCell, MemN2NHop, SentenceEncoder, data, export, text


def build(num_words, num_answers):
    story = keras.Input((None, None), dtype="int32", name="story")
    question = keras.Input((None,), dtype="int32", name="question")
    embed, encode = keras.layers.Embedding(num_words, 32, "normal"), SentenceEncoder("centered")
    present = keras.ops.any(story > 0, axis=-1)
    sentences = encode(embed(story), mask=story > 0)
    query = encode(embed(question), mask=question > 0)

    # The DNC reads the sentences in order, which tells the hop how late each one came.
    cell = DNCCell(32, memory_size=8, word_size=8, num_reads=1, controller_units=32)
    context = keras.layers.RNN(cell, return_sequences=True)(sentences, mask=present)
    query = MemN2NHop()(query, sentences + context, sentences, input_memory_mask=present)
    read = BahdanauAttention(32)(query, sentences, key=context, value_mask=present)
    logits = keras.layers.Dense(num_answers)(keras.ops.concatenate([query, read], axis=-1))
    return keras.Model({"story": story, "question": question}, logits)


def main(train_file=None, test_file=None, export_dir=None):
    if train_file:
        train, test = data.read_stories(train_file), data.read_stories(test_file)
    else:
        stories = [e for e in data.generate_stories(2500) if len(e.support) == 1]
        train, test = stories[200:], stories[:200]
    words = text.Vocabulary.from_tokens(
        [text.split_words([f"{e.story} {e.question}" for e in train])]
    )
    answers = text.Vocabulary(example.answer for example in train)

    def to_ids(story, question, answer):
        inputs = {
            "story": words(text.split_words(text.split_sentences(story))).to_tensor(),
            "question": words(text.split_words(question)).to_tensor(),
        }
        return inputs, answers(answer)

    def dataset(examples):
        return tf.data.Dataset.from_tensor_slices(tuple(map(list, zip(*examples, strict=True)))[:3])

    keras.utils.set_random_seed(0)
    model = build(len(words), len(answers))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01, global_clipnorm=1.0), loss, metrics=["accuracy"])
    model.fit(dataset(train).shuffle(len(train)).batch(32).map(to_ids), epochs=20, verbose=0)
    test_batch = dataset(test).batch(len(test)).map(to_ids)
    print(f"accuracy: {model.evaluate(test_batch, verbose=0)[1]:.3f}")

    inputs, _ = next(iter(test_batch))
    with tempfile.TemporaryDirectory() as scratch:
        # `export` compares the Session loader's logits with the model's on every test question.
        print("exported", export(model, export_dir or scratch, sample=inputs))
    return model, inputs


if __name__ == "__main__":
    main(*sys.argv[1:])
