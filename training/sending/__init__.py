"""One photo over the link: both ends at once, or each by itself."""
