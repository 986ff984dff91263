"""The compact model, for thumbnails."""
