"""Whether a task's export, through the Session loader, answers as Python does."""

import tempfile

from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.serving.session import open_session


def agreement(task, inputs, output):
    """Such as "999 of 1,000", for the text `output` of the lists `inputs`."""
    served = []
    with tempfile.TemporaryDirectory() as folder, open_session(task.export(folder)) as run:
        for batch in zip(*(in_batches(list(x), 128) for x in inputs.values()), strict=True):
            served += list(run("serving_default", dict(zip(inputs, batch, strict=True)))[output])
    ours = [row[output].encode() for row in task.predict(**inputs)]
    return f"{sum(a == b for a, b in zip(ours, served, strict=True)):,} of {len(ours):,}"
