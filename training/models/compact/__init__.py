"""The compact model, for thumbnails. `docs/model.md` explains it."""
