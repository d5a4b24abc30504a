"""Devices and sessions."""
