"""bnc init"""

from argparse import Namespace

from bnclib.files import PROJECT, write_atomically


def run(args: Namespace) -> int:
    patterns = ("notebooks/*.ipynb", "parameters/**/*.yaml", "parameters/**/*.csv")
    copies = {args.folder / path.relative_to(PROJECT): path for pattern in patterns for path in PROJECT.glob(pattern)}
    new = [target for target in copies if not target.exists()]
    for target in new:
        write_atomically(target, copies[target].read_bytes())
    kept = f" Left {len(copies) - len(new)} that were already there as they are." * (len(new) < len(copies))
    print(f"{args.folder}: wrote {len(new)} notebooks and parameter files.{kept}")
    return 0
