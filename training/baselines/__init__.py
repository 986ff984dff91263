"""What a learned code is compared with."""
