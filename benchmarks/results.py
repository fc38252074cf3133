"""Make the runs that docs/results.md needs, and write that page from results.md.jinja.

    python benchmarks/results.py                 # every missing run, then the page
    python benchmarks/results.py hist vgcnn:1    # only a row's runs, or one seed's, and no page
    python benchmarks/results.py --list          # the missing runs, as ROW:SEED
    python benchmarks/results.py --page          # only the page, from the runs that have finished

Runs go to the store in the working folder. One that has finished there with the same task and kind of data is not made
again, so start in an empty folder after changing the code or the data. Processes may make different runs at once.
"""

import argparse
import shlex
from pathlib import Path

import jinja2
from results_rows import rows
from results_runs import Row
from results_tables import Tables

from qlib_ext.errors import QlibExtError
from qlib_ext.files import atomic

HERE = Path(__file__).resolve().parent


def missing(table: dict[str, Row], wanted: list[str]) -> list[tuple[str, int]]:
    """Of the wanted ``ROW`` and ``ROW:SEED``, or of all. A run that several rows share is given once."""
    found: dict[str, tuple[str, int]] = {}
    for word in wanted or table:
        name, _, chosen = word.partition(":")
        row = table[name]
        for seed in [int(chosen)] if chosen else row.seeds:
            if row.run(seed) is None:
                found.setdefault(row.key(seed), (name, seed))
    return list(found.values())


def page(tables: Tables, changes: list[str]) -> str:
    loader = jinja2.FileSystemLoader(HERE)
    options = {"undefined": jinja2.StrictUndefined, "trim_blocks": True, "keep_trailing_newline": True}
    runs = [run for name in tables.rows for run in tables.runs(name)]
    return (
        jinja2.Environment(loader=loader, **options)
        .get_template("results.md.jinja")
        .render(
            t=tables,
            arguments="".join(f" --set {shlex.quote(change)}" for change in changes),
            simulated=any(run.stored.tags.get("simulated") == "true" for run in runs),
        )
    )


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="*", metavar="ROW[:SEED]")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--list", action="store_true", help="print the missing runs, and make none")
    only.add_argument("--page", action="store_true", help="write the page, and make no run")
    parser.add_argument("--set", action="append", default=[], metavar="ROW.OPTION=VALUE", help="change a row's model")
    parser.add_argument("--recent", type=Path, default="~/.qlib/qlib_data/cn_recent", help="prices of 2019 to mid-2023")
    parser.add_argument("--out", type=Path, default=HERE.parent / "docs" / "results.md")
    arguments = parser.parse_intermixed_args(words)
    recent = arguments.recent.expanduser().resolve()
    table = rows(recent)
    for change in arguments.set:
        name, _, assignment = change.partition(".")
        if name not in table or "=" not in assignment:
            parser.error(f"--set {change} is not ROW.OPTION=VALUE. The rows are {', '.join(table)}")
        table[name] = table[name].changed(assignment)
    known = [*table, *(f"{name}:{seed}" for name, row in table.items() for seed in row.seeds)]
    if unknown := [word for word in arguments.runs if word not in known]:
        listing = "\n".join(f"  {name}: {list(row.seeds)}" for name, row in table.items())
        parser.error(f"there is no run {unknown[0]}. The rows and their seeds are:\n{listing}")

    for name, seed in [] if arguments.page else missing(table, arguments.runs):
        print(f"{name}:{seed}", flush=True)
        if not arguments.list:
            table[name].make(seed)
    if arguments.page or not (arguments.list or arguments.runs):
        text = page(Tables(table, recent), arguments.set)
        with atomic(arguments.out) as path:
            path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except QlibExtError as error:
        raise SystemExit(f"Error: {error}") from None
