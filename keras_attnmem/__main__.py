"""`python -m keras_attnmem`."""

import sys

from keras_attnmem.cli.main import main

sys.exit(main())
