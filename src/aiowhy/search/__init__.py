"""The search for a timing under which a program fails."""
