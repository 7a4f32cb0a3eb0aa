"""Show the vocabulary that is found in recorded rationales, beside the PA-CoT paper's own lists.

python benchmarks/vocabulary.py DATA/transcripts
"""

import argparse
import json
from pathlib import Path

from cotkit.data import TASKS
from cotkit.selectors import find_vocabulary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path)
    folder = parser.parse_args().transcripts
    print("| Task | Rationales | The paper's list | Found |\n|---|---|---|---|")
    for task in ("coin", "date", "tracking"):
        lines = (folder / f"gpt3.{task}.jsonl").read_text(encoding="utf-8").splitlines()
        found = find_vocabulary([json.loads(line)["rationale"] for line in lines])
        print(f"| {task} | {len(lines)} | {', '.join(TASKS[task].keywords)} | {', '.join(found)} |")


if __name__ == "__main__":
    main()
