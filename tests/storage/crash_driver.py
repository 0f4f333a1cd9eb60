"""Runs commands in forked copies of one process, so that each costs no import, and harms them.

Each line of standard input is `[arguments, harm, amount]`, and gets `[status, errors]` in reply.
`SIGKILL` and `SIGINT` strike just after the command's n-th change to a file in the working folder.
`full` lets no file grow past n bytes, as on a full disk.
"""

import itertools
import json
import os
import resource
import signal
import sys

import keras_attnmem.cli.commands  # noqa: F401
from keras_attnmem.cli.main import main
from keras_attnmem.training import trainer

trainer.SECONDS_BETWEEN_CHECKPOINTS = 0
HERE = os.getcwd()


def strike_after(count, number):
    changes = itertools.count(1)

    def strike(*_):
        sys.setprofile(None)
        os.kill(os.getpid(), number)

    def watch(event, args):
        is_write = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = is_write or event in ("os.rename", "os.mkdir")
        if is_change and os.path.abspath(str(args[0])).startswith(HERE) and next(changes) == count:
            sys.setprofile(lambda frame, *_: frame.f_code is watch.__code__ or strike())

    sys.addaudithook(watch)


for line in sys.stdin:
    arguments, harm, amount = json.loads(line)
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.dup2(writer, 2), os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if harm == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (amount, amount))
        elif harm:
            strike_after(amount, getattr(signal, harm))
        os._exit(main(arguments))
    os.close(writer)
    with open(reader) as errors:
        said = errors.read()
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), said]), flush=True)
