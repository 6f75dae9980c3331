"""Executing one notebook for the book, in a process of its own: python -m bnclib.book.execute NAME PARAMETERS_JSON."""

import json
import sys
from pathlib import Path
from typing import Any

import nbformat
import papermill


def _dress(notebook: Any) -> None:
    """Fold the code away, one fold for each output, and pass each figure's description on to the renderer."""
    cells: list[Any] = []
    for cell in notebook.cells:
        folded = cell.cell_type == "code" and "show-input" not in cell.metadata.get("tags", [])
        cell.metadata = {"tags": ["hide-input"]} if folded else {}
        if folded and cells and cells[-1].metadata and not cells[-1].outputs:
            cell.source = f"{cells.pop().source.strip()}\n\n{cell.source}"
        for output in cell.get("outputs", []):
            if folded and (alt := output.get("metadata", {}).get("image/png", {}).get("alt")):
                cell.metadata["mystnb"] = {"image": {"alt": alt}}
        cells.append(cell)
    notebook.cells = cells
    notebook.metadata.pop("papermill", None)


def main(name: str, parameters: dict[str, Any]) -> int:
    path, partial = Path(f"{name}.ipynb"), Path(f".{name}.partial.ipynb")
    try:
        # After Ctrl-C papermill marks every cell as completed, so a notebook counts only once each cell has run.
        notebook = papermill.execute_notebook(
            path, partial, parameters, kernel_name="python3", progress_bar=False, request_save_on_cell_execute=False
        )
    except papermill.PapermillExecutionError as error:
        print(f"cell {error.exec_count}: {error.ename}: {error.evalue}", file=sys.stderr)
        return 1
    code = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    if any(cell.execution_count is None or any(o.output_type == "error" for o in cell.outputs) for cell in code):
        print("it was interrupted.", file=sys.stderr)
        return 1
    _dress(notebook)
    nbformat.write(notebook, partial)
    partial.replace(path)
    return 0


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1], json.loads(sys.argv[2])))
