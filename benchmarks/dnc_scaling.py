"""How a DNC's training step grows with length and with slots, and its peak memory."""

import resource

from dnc_speed import ROWS, build, train_seconds

batch, _, slots, *rest = ROWS[-1]
print(
    "| Layer | Steps | Slots | First, ms | Then, ms | Peak so far, GB |\n|---|---|---|---|---|---|"
)


def report(kind, model, row):
    first, later = train_seconds(model, row, 1), train_seconds(model, row, 3)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"| {kind} | {row[1]} | {row[2]} | {1000 * first:.0f} | {1000 * later:.0f} | {peak:.1f} |",
        flush=True,
    )


model = build(ROWS[-1])
for steps in (100, 250, 500, 1000):
    report("DNC", model, (batch, steps, slots, *rest))
for slots in (256, 512, 1024, 2048):
    row = (batch, 100, slots, *rest)
    report("content-only", build(row, "content-only"), row)
