"""Whether a message is a greeting, thanks or the like, and the pair that it matched is not.

To a sentence encoder, a goodbye is a little like closing an account, and a table seldom has
anything nearer.
"""

import tensorflow as tf

from keras_attnmem.tasks.respond.encodings import Reader

EXAMPLES = (
    "hi|hello|hey there|good morning|good evening|good night|what's up|how are you|nice to meet you"
    "|is anyone there|thanks|thank you very much|cheers|thanks, that helped|much appreciated"
    "|thanks, bye|bye|goodbye|see you later|take care|have a nice day|I have to go|that's all"
    "|I'm done|we're finished here|never mind|forget it|no thanks|nothing else|ok|okay, got it"
    "|yes|no|sure|fine|great|cool|perfect|wow|lol|hmm|oh well|sorry|no problem|wait a moment"
    "|what?|why?|really?|whatever|go away|leave me alone|shut up|stop it|get lost|you are useless"
    "|this is stupid|I hate you|I love you|well done|who are you|what's your name|are you a robot"
    "|how old are you|tell me a joke|I'm bored|I'm sad|thx|cya|gotta go|end the chat|I give up"
    "|awesome|go to hell|that was no help"
).split("|")
_ASKED, _STORED = 0.45, 0.6
"""From these cosines with an example, a message and a stored one are small talk. They were
chosen on `benchmarks/faq.py dev`."""


class SmallTalk(tf.Module):
    """The meanings of the `EXAMPLES`, by the sentence encoder of `read`."""

    def __init__(self, read: Reader) -> None:
        self._meanings = tf.Variable(read(tf.constant(EXAMPLES)).meanings, trainable=False)

    def conflict(self, asked: tf.Tensor, stored: tf.Tensor) -> tf.Tensor:
        """`[batch]`, from the meanings of the messages and of the stored ones that they matched."""
        cosine = tf.reduce_sum(asked * stored, axis=1)
        is_small_talk = self._nearest(asked) > tf.maximum(cosine, _ASKED)
        return is_small_talk & (self._nearest(stored) < _STORED)

    def _nearest(self, meanings: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(tf.matmul(meanings, self._meanings, transpose_b=True), axis=1)
