"""The run folder and its formats. No other package knows how they are laid out."""
