"""Progress on standard error."""

import time

from tqdm import tqdm

from keras_attnmem.training.module import Logs, TrainingModule
from keras_attnmem.training.state import TrainerState


class ProgressBar:
    """A bar for one restart, which moves with each step and says how much time is left."""

    def __init__(
        self, module: TrainingModule, state: TrainerState, restarts: int, is_shown: bool
    ) -> None:
        self._module, self._state = module, state
        self._restart = f"restart {state.restart + 1}/{restarts}, " if restarts > 1 else ""
        self._first_step: tuple[float, float] | None = None
        self._bar = tqdm(
            desc=f"{self._restart}starting",
            total=module.epochs,
            initial=state.epoch + state.step / module.steps_per_epoch,
            unit="epoch",
            bar_format="{desc} |{bar}| {rate_fmt}{postfix}",
            disable=not is_shown,
            mininterval=1,
            miniters=0,
        )

    def show_step(self, epochs_done: float, most_seconds: float) -> None:
        """`epochs_done` is the place in the schedule, and `most_seconds` what the limits leave."""
        state, module = self._state, self._module
        place = (
            f"epoch {state.epoch + 1}/{module.epochs}, step {state.step}/{module.steps_per_epoch}"
        )
        # The pace is taken from after the first step, which compiles.
        self._first_step = self._first_step or (time.monotonic(), epochs_done)
        first_time, first_epochs = self._first_step
        if epochs_done > first_epochs:
            pace = (time.monotonic() - first_time) / (epochs_done - first_epochs)
            left = max(min(pace * (module.epochs - epochs_done), most_seconds), 0)
            place += f", {tqdm.format_interval(left)} left"
        self._bar.set_description_str(self._restart + place, refresh=False)
        self._bar.update(min(epochs_done, module.epochs) - self._bar.n)

    def show_metrics(self, logs: Logs) -> None:
        """Those of the last epoch."""
        shown = {name: value for name, value in logs.items() if name != "learning_rate"}
        self._bar.set_postfix(shown, refresh=False)

    def close(self) -> None:
        """Leaves the bar as it stands."""
        self._bar.close()
