"""What matters to threads with deadlines: periods, late wake-ups, and CPUs left idle."""
