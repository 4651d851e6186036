"""Threads, progress and forks."""
