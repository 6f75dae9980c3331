"""bnc import"""

from argparse import Namespace

from bnclib.runs.merge import merge


def run(args: Namespace) -> int:
    done = merge(args.runs, args.into, args.compact)
    print(f"{args.into}: {', '.join(f'{count} {what}' for what, count in done.items())}.")
    return 0
