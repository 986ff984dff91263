"""The photo model. `docs/photo.md` explains it, and gives the order in which to read it."""
