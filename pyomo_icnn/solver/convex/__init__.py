"""Convex networks as cuts in input space, with and without integers in the host.

`epigraphs` gives the cuts, and `cuts` keeps an LP of them. With integers, `diving` finds points, `hulls`
strengthens the LP period by period, and `lazy_tree` searches. `newton` makes a smooth optimum exact.
"""
