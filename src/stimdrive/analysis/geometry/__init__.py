"""The geometry of representations: similarity, stability under context, and eigenspectra."""
