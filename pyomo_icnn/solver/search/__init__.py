"""What the methods are built from: the tree, the LPs of its nodes, cuts and local search."""
