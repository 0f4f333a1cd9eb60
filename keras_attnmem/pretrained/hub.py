"""The files of a model on the Hugging Face hub or in a folder."""

import json
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError

from keras_attnmem.errors import InputError

CONFIG, WEIGHTS = "config.json", "model.safetensors"


class ModelFiles:
    """Those of the hub are fetched one by one, as they are needed.

    Args:
        name: a folder, or a name on the hub, which may end in `@` and a revision.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._repository, _, revision = name.partition("@")
        self._revision = revision or None

    def find(self, file: str) -> Path | None:
        """The file, or None if the model has none of this name."""
        if Path(self.name).is_dir():
            return Path(self.name, file) if Path(self.name, file).is_file() else None
        try:
            found = huggingface_hub.hf_hub_download(self._repository, file, revision=self._revision)
        except Exception as error:  # The client lets those of its HTTP library through.
            if file != CONFIG and self._shows_absence(error):
                return None
            raise self._unavailable(file, error) from error
        return Path(found)

    def path(self, file: str) -> Path:
        """The file, which the model must have."""
        if found := self.find(file):
            return found
        raise ValueError(f"it has no {file}")

    def json(self, file: str, default: Any = None) -> Any:
        """The content of a file, which the model must have unless there is a `default`."""
        path = self.path(file) if default is None else self.find(file)
        return json.loads(path.read_bytes()) if path else default

    def _shows_absence(self, error: Exception) -> bool:
        """The weights are fetched last. So offline, a cache that has them has all the rest."""
        if 404 in (_status(error), _status(error.__cause__)):
            return True
        weights = huggingface_hub.try_to_load_from_cache(
            self._repository, WEIGHTS, revision=self._revision
        )
        return isinstance(error, LocalEntryNotFoundError) and isinstance(weights, str)

    def _unavailable(self, file: str, error: Exception) -> InputError:
        if isinstance(error, GatedRepoError):
            return InputError(
                f"The model {self.name!r} is gated. Ask for access on its page of the Hugging Face "
                "hub, and then log in with `hf auth login`, or set HF_TOKEN."
            )
        problem = str(error.__cause__ or error).partition("\n")[0].removesuffix(".")
        return InputError(
            f"The model {self.name!r} is no folder, and its {file} cannot be had from the Hugging "
            f"Face hub ({problem:.300}). Check the name and the network and try again, or give a "
            "folder. For a private model, log in with `hf auth login`."
        )


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)
