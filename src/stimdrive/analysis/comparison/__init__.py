"""Which model is most like people: benchmarks, their scores, and what the scores have in common."""
