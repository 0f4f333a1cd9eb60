"""Learns an algorithm from generated sequences."""
