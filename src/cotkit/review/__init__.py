"""Learn from a person's marks how right a run is (`reviewing`), or which of two is better (`comparison`).

A mark's way from a spreadsheet: `sheets` reads the file, `edits` finds what the person changed in it, `marks`
parses that, and `intake` stores it. Python and the `terminal` give their marks through `marking`.

A review draws a `sample`, and makes an `estimate` from it. A comparison starts with `pairing` the rows.
"""
