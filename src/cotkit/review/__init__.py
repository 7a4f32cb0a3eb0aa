"""Learn from a person's marks how right a run is (`reviewing`), or which of two is better (`comparison`).

Marks come from `sheets`, the `terminal` or Python (`marking`). `marks` reads what was said, and `intake` puts
it in the folder's store. A review draws a `sample`, and makes an `estimate` from it.
"""
