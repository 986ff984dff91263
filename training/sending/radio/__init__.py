"""S in an OFDM frame that a software-defined radio can send, and the receiver that finds it.

A frame is a *marker*, the *body*, and a marker again. A marker is a preamble and a header.
"""
