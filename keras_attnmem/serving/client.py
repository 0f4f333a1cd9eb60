"""A client of TF Serving's REST API."""

import http.client
import json
import re
import urllib.error
import urllib.request

from keras_attnmem import checks
from keras_attnmem.errors import InputError
from keras_attnmem.serving.signature import Arrays

MAX_REPLY_BYTES = 2**28
_MODEL_URL = re.compile(r"(https?://[^\s?#]+/v1/models/[^\s?#:]+?)/?(:predict)?")


class Client:
    """Calls `serving_default` of the model at `url`, and waits `timeout` seconds for the server."""

    def __init__(self, url: str, timeout: float) -> None:
        if not (match := _MODEL_URL.fullmatch(url)):
            raise checks.refuse("server", "a URL such as http://localhost:8501/v1/models/qa", url)
        self._url, self._timeout = f"{match[1]}:predict", checks.positive("timeout", timeout)

    def predict(self, inputs: Arrays) -> Arrays:
        """One row's outputs. The server leaves a sole output unnamed, so it is called `outputs`.
        It may write NaN or Infinity, which are not JSON, and become None."""
        reply = self._post(json.dumps({"instances": [inputs]}).encode())
        try:
            (row,) = json.loads(reply, parse_constant=lambda _: None)["predictions"]
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self._url} is not TF Serving's REST port: it replied {reply!r:.80}."
            ) from None
        return row if isinstance(row, dict) else {"outputs": row}

    def _post(self, body: bytes) -> bytes:
        try:
            request = urllib.request.Request(self._url, body, {"Content-Type": "application/json"})
            try:
                with urllib.request.urlopen(request, timeout=self._timeout) as response:
                    return response.read(MAX_REPLY_BYTES)
            except urllib.error.HTTPError as error:
                raise InputError(f"{self._url} replied {error.code}: {_reason(error)}") from None
        except InputError:
            raise
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                problem = f"within {self._timeout:g} seconds. Try a longer --timeout"
            else:
                problem = f"({cause}). Check that the server runs, with this as its REST port"
            raise InputError(f"No reply from {self._url} {problem}.") from None


def _reason(error: urllib.error.HTTPError) -> str:
    """The server's own words."""
    text = error.read(10_000).decode(errors="replace")
    try:
        return str(json.loads(text)["error"])
    except (ValueError, KeyError, TypeError):
        return text.strip()[:300] or error.reason
