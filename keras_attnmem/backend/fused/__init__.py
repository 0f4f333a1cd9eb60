"""The memories over a whole sequence, forward and backward, compiled by Numba for a CPU.

The cells in `layers/` are the definition, and the tests hold this code to them. It knows NumPy
arrays of float32 alone. `conditions` says when it can run. `cell_adapter` joins it to a DNC or an
NTM, and `tensorflow_adapter` to TensorFlow. `delta_adapter` does both for a DeltaNet.

| Module | Holds |
|---|---|
| `addressing`, `allocation`, `links` | the equations, named as in `ops/` |
| `activations`, `controllers` | what comes before them |
| `dnc`, `ntm` | one step of a memory, for one example |
| `sequence` | the loop over time, for a few examples |
| `batch`, `threads` | the arrays of a batch, and the threads that share it |
| `delta` | the whole of a DeltaNet's kernel |

An equation works on one example, and all that it takes are matrices: a memory is `[word, slots]`,
and weightings are `[heads, slots]`, with one row for such as the usage. Beside each `f` stands
`f_gradient`. That takes `d`, the gradient of f's result, and *adds* to each `d_x` that it is given.
"""
