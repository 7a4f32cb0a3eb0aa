"""Label texts with SetFit, which tunes the embedder on pairs of marked rows and then fits a classifier."""

from collections.abc import Mapping, Sequence
from tempfile import TemporaryDirectory

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from transformers import set_seed

# The settings of its paper: for each row, 20 pairs of one label and 20 of two, seen once in batches of 16.
ITERATIONS, EPOCHS, BATCH = 20, 1, 16


def answers(embedder: str, marks: Mapping[str, str], texts: Sequence[str]) -> list[str]:
    set_seed(0)
    model = SetFitModel.from_pretrained(embedder)
    with TemporaryDirectory() as folder:
        settings = TrainingArguments(
            output_dir=folder,
            num_iterations=ITERATIONS,
            num_epochs=EPOCHS,
            batch_size=BATCH,
            save_strategy="no",
            report_to="none",
            seed=0,
        )
        rows = Dataset.from_dict({"text": list(marks), "label": list(marks.values())})
        Trainer(model=model, args=settings, train_dataset=rows).train()
    return [str(label) for label in model.predict(list(texts))]
