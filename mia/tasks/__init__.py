"""One kind of prediction a file: how its labels and outputs are read, and its signals."""
