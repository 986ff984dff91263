"""Networks, data, training and evaluation on top of `stjscc.fast`."""
