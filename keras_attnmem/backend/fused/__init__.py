"""The DNC and the NTM over a whole sequence, forward and backward, compiled by Numba for a CPU.

The cells in `layers/` are the definition, and `tests/fused/` holds this code to them. It knows
NumPy arrays of float32 alone. `cell_adapter` joins it to a cell, and `tensorflow_adapter` to
TensorFlow.

| Module | Holds |
|---|---|
| `addressing`, `allocation`, `links` | the equations, named as in `ops/` |
| `activations`, `controllers` | what comes before them |
| `dnc`, `ntm` | one step of a memory, for one example |
| `sequence` | the loop over time, for a few examples |
| `batch` | the arrays of a batch, and the threads that share it |

An equation works on one example, and all that it takes are matrices: a memory is `[word, slots]`,
and weightings are `[heads, slots]`, with one row for such as the usage. Beside each `f` stands
`f_gradient`. That takes `d`, the gradient of f's result, and *adds* to each `d_x` that it is given.
"""
