"""Results in words and figures, shared by the screens, the tables and the exports."""
