"""Read and write users' files, as tables of cells. Nothing here imports what a task makes of them."""
