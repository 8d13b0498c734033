"""Re-enacts recorded runs, sleeps and wake-ups with real tasks."""
