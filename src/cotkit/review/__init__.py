"""Learn from a person's marks how right a run is (`reviewing`), or which of two is better (`comparison`).

Both write `sheets`, find the `edits` in what was saved, and read its `marks`. A review makes an `estimate`.
"""
