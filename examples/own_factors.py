"""Score support tickets against one another, on factors that matter for tickets."""

import sys
from pathlib import Path

import cotkit

results = cotkit.run(
    {
        "tasks": [Path(__file__).with_name("tickets.csv")],
        "methods": ["cot-sts-fused"],
        "factors": {
            "product": "Are the two sentences about the same product?",
            "fault": "Do the two sentences report the same fault?",
        },
        "weights": {"fault": 2},
        "url": sys.argv[1] if sys.argv[1:] else None,
    }
)
print(results.answers[0].read_text(encoding="utf-8-sig"))
