"""AC-feasible dispatch of power grids from linear programs. See docs/grids.md."""
