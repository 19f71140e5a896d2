"""`oddframe methods`: what can be trained, with the labels it needs, its delay and its cost."""

import json
from dataclasses import asdict
from typing import Annotated

import typer


def methods(
    name: Annotated[
        str | None, typer.Argument(metavar="[METHOD]", help="Describe this one in full.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """List the methods, with the labels that each needs, its delay and its cost."""
    from oddframe.models.training.overview import describe, known_method, method_names

    found = [describe(each) for each in ([known_method(name)] if name else method_names())]
    if as_json:
        print(json.dumps([asdict(each) for each in found]))
        return
    rows = [("method", "family", "labels", "delay", "CPU a camera")]
    for each in found:
        delay = "not live" if each.delay_s is None else f"{each.delay_s:g} s"
        cost = "not measured" if each.cores is None else f"{each.cores:.1%} of a core"
        rows.append((each.name, each.family, each.labels, delay, cost))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if not name:
        print(
            "\nDelay is beyond the 1.6 s of a clip. CPU is for a busy 360p camera on a Zen 5 core,"
            "\nwith decoding. Pick scene for normal footage, and cu-mcr for labelled events."
        )
        return
    (one,) = found
    print(f"\nSource: {one.source}\n\n{one.about}".rstrip())
    for variant, values in one.variants.items():
        print(f"\n--variant {variant}={'|'.join(values)} (default {values[0]})", end="")
    print(end="\n" * bool(one.variants))
