"""The parts of MemoryClassifier.

`strategy` says what suits a table, `space` turns samples into vectors, `samples` keeps their labels, `voting` turns
neighbours into probabilities, and `recollection` puts these together and checks them on held-out rows.
"""
