"""bnc audit"""

import json
from argparse import Namespace
from typing import Any

from bnclib.evidence.trials import in_words
from bnclib.evidence.verdicts import audit, cells_at
from bnclib.files import which_runs
from bnclib.protocols import NAMES


def _line(claim: dict[str, Any], cell: dict[str, Any]) -> str:
    others = [other for other in claim["cells"] if other["architecture"] == cell["architecture"] and other is not cell]
    beside = [f"K={other['K']}: {other['k']}/{other['n']}" for other in others if other["n"]]
    for key, which in (("without_tuned", "the tuned seeds"), ("without_chosen", "the authors' two seeds")):
        if rest := cell.get(key):
            beside.append(f"without {which}: {rest['verdict']}, {in_words(rest)}")
    if censored := sum("censored" in onsets.values() for onsets in cell.get("onsets", {}).values()):
        beside.append(f"{censored} censored")
    return f"  {NAMES[cell['architecture']]:12} {cell['verdict']:13} {in_words(cell):20} {'; '.join(beside)}".rstrip()


def run(args: Namespace) -> int:
    found = audit(args.data)
    if args.json:
        print(json.dumps(found, indent=1))
        return 0
    print(which_runs(args.data))
    print(f"{found['formal_runs']} formal runs; {found['exploratory_runs_left_out']} exploratory ones were left out.")
    print(f"At K={found['K']}: seeds that meet each claim, with the exact 95% interval for their rate.")
    for claim in found["claims"]:
        whose = "the paper's claim" if claim["origin"] == "paper" else "our question"
        print(f"\n{claim['claim']} ({claim['protocol']}; {whose}): {claim['rule']}")
        print(*(_line(claim, cell) for cell in cells_at(claim).values()), sep="\n")
    print(f"\nFlagged runs: {len(found['flagged'])}.")
    for flagged in found["flagged"]:
        print(f"{flagged['run']}: {', '.join(flagged['flags'])}")
    return 0
