"""Learn from a person's marks how right a run is (`review`), or which of two is better (`comparison`).

A mark's way from a spreadsheet: `sheets` reads the file, `edits` finds what the person changed in it,
`parsing` makes marks of that, and `intake` stores them. Python and the `terminal` go through `marking`.

A review draws a `sample`, and makes an `estimate` from it. A comparison starts with `pairing` the rows.
"""
