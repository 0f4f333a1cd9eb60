"""Times a training step of each kind of layer on any back end, beside Keras's own LSTM.

    KERAS_BACKEND=jax python benchmarks/layers.py --device gpu:0

Each model reads a batch of 64 sequences of 40 steps of 128 features. It takes turns with the LSTM.
"""

import argparse
import time

import keras
import numpy as np

import keras_attnmem as ka

BATCH, STEPS, WIDTH, ROUNDS = 64, 40, 128, 9
LAYERS = {
    "BahdanauAttention": lambda x: ka.BahdanauAttention(WIDTH)(x, x),
    "LuongAttention": lambda x: ka.LuongAttention()(x, x),
    "WindowAttention(10)": lambda x: ka.WindowAttention(10)(x),
    "AttentionDecoder, GRU": lambda x: ka.AttentionDecoder(
        keras.layers.GRUCell(WIDTH), ka.BahdanauAttention(WIDTH)
    )(x, x),
    "NTM, 128 × 20": lambda x: ka.NTM(WIDTH, return_sequences=True)(x),
    "DNC, 128 × 20": lambda x: ka.DNC(WIDTH, 128, 20, return_sequences=True)(x),
}


def stepper(body):
    """A function that makes one update, and returns its milliseconds."""
    inputs = keras.Input((STEPS, WIDTH))
    model = keras.Model(inputs, body(inputs))
    model.compile("adam", "mse")
    x = np.random.default_rng(0).normal(size=(BATCH, STEPS, WIDTH)).astype("float32")
    y = np.zeros((BATCH, *model.output_shape[1:]), "float32")

    def step():
        started = time.perf_counter()
        assert np.isfinite(model.train_on_batch(x, y))
        return 1000 * (time.perf_counter() - started)

    step(), step()
    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu:0", help="such as cpu:0 or gpu:0")
    with keras.device(parser.parse_args().device):
        lstm = stepper(keras.layers.LSTM(WIDTH, return_sequences=True))
        print(f"| Layer, on {keras.backend.backend()} | ms | LSTM | Ratio |\n|---|---|---|---|")
        for name, body in LAYERS.items():
            ours = stepper(body)
            times = np.array([[ours(), lstm()] for _ in range(ROUNDS)])
            cells = *np.median(times, axis=0), np.median(times[:, 0] / times[:, 1])
            print(f"| {name} |", " | ".join(f"{x:.1f}" for x in cells), "|", flush=True)


if __name__ == "__main__":
    main()
