"""Answers drawn from the model, as data and sentences that every view shares."""
