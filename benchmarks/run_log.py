"""What a benchmark reads from a run folder to resume it within one budget of time."""

import json


def logged(run):
    """The rows of a run's log, or none if it has not started."""
    log = run / "metrics.jsonl"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def minutes_left(run, minutes):
    return minutes - max((row["seconds"] for row in logged(run)), default=0) / 60
