"""Save a model's shape with random weights, to time `generation.py` where the real ones cannot be had.

    python benchmarks/random_model.py FOLDER

Its replies are noise. They run to the limit and seldom repeat, so guessing tokens gains nothing on them.
"""

from argparse import ArgumentParser

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from cotkit.models import DEFAULT_MODEL
from cotkit.models.embedded.loading import choose_device

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()

    torch.manual_seed(0)
    # With the usual small weights, a reply is one token over and over.
    config = AutoConfig.from_pretrained(options.model, initializer_range=0.08)
    with torch.device(choose_device("auto")):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(options.folder)
    AutoTokenizer.from_pretrained(options.model).save_pretrained(options.folder)
